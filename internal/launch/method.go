package launch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Messages are lines of JSON, because srun passes on whole lines only. Their bodies are gob, which keeps every byte of
// a path. Both ends are the same build, so there is no version. An agent works on one call at a time, and a
// new one cancels the one before.

const (
	// maxMessage has room for the longest list of input files.
	maxMessage = 512 << 20
	// beatInterval is how often an agent tells its progress, and so that it is alive.
	beatInterval = 200 * time.Millisecond
)

// message is a call, the answer to the call with its ID, a note for the user, a piece, or else a heartbeat.
type message struct {
	ID     int    `json:",omitempty"`
	Method string `json:",omitempty"`
	Body   []byte `json:",omitempty"`
	Error  string `json:",omitempty"`
	Note   string `json:",omitempty"`
	Piece  *piece `json:",omitempty"`
	// Progress counts the bytes done since the last message.
	Progress int64 `json:",omitempty"`
	// Goodbye is the launcher's last word, without which the end of stdin may be a lost connection. From an agent, it
	// says that a signal has ended its work, and that it keeps its files a little longer for a successor.
	Goodbye bool `json:",omitempty"`
	// Stuck says that an agent has removed all that it can, and that a stalled disk may keep it from ending.
	Stuck bool `json:",omitempty"`
}

// Method names something that an agent can be asked to do, with the types of the request and the answer.
type Method[Request, Answer any] string

// None is an empty request or answer.
type None struct{}

// Call returns an agent's answer, or a *ReportedError or *LostError. If ctx ends first, the agent works on until
// the next call. If the agent is lost, another is started in its place and asked again.
func (m Method[Request, Answer]) Call(ctx context.Context, a Caller, request Request) (answer Answer, err error) {
	body, err := encode(request)
	if err != nil {
		return answer, err
	}
	if body, err = a.call(ctx, string(m), body); err != nil {
		return answer, err
	}
	return decode[Answer](body)
}

// Handler is the agent's side of a Method.
type Handler struct {
	method string
	answer func(ctx context.Context, body []byte) ([]byte, error)
}

// Handler returns the handler that answers the method with do.
func (m Method[Request, Answer]) Handler(do func(context.Context, Request) (Answer, error)) Handler {
	return Handler{string(m), func(ctx context.Context, body []byte) ([]byte, error) {
		request, err := decode[Request](body)
		if err != nil {
			return nil, err
		}
		answer, err := do(ctx, request)
		if err != nil {
			return nil, err
		}
		return encode(answer)
	}}
}

func encode[T any](value T) ([]byte, error) {
	var body bytes.Buffer
	err := gob.NewEncoder(&body).Encode(value)
	return body.Bytes(), err
}

func decode[T any](body []byte) (value T, err error) {
	err = gob.NewDecoder(bytes.NewReader(body)).Decode(&value)
	return value, err
}

// readMessages passes on the messages in r. At their end it returns io.EOF. Lines before the first message are
// skipped, since a user's program may print some before it turns into an agent.
func readMessages(ctx context.Context, r io.Reader, to chan<- message) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessage)
	// A launcher that is killed may leave half a line, or none, before its watchdog says goodbye.
	var torn error
	for begun := false; lines.Scan(); {
		var next message
		err := json.Unmarshal(lines.Bytes(), &next)
		switch {
		case torn != nil && !next.Goodbye:
			return torn
		case err != nil && begun:
			torn = fmt.Errorf("the line %.40q is no message between a launcher and its agent", lines.Bytes())
		}
		if err != nil {
			continue
		}
		begun, torn = true, nil
		select {
		case to <- next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	switch err := lines.Err(); {
	case err != nil:
		return err
	case torn != nil:
		return torn
	}
	return io.EOF
}

// Caller is an agent that takes calls.
type Caller interface {
	call(ctx context.Context, method string, body []byte) ([]byte, error)
}
