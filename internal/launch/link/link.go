// Package link turns the stdin and stdout of a process into streams, with heartbeats and news beside them.
package link

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/dsort/dsort/internal/heartbeat"
)

const (
	// BeatInterval is how often an agent or its worker shows that it is alive.
	BeatInterval = 200 * time.Millisecond
	// Goodbye is the line that tells an agent that the cluster has ended, and is not merely cut off.
	Goodbye = `{"Goodbye":true}`

	// dataPerLine and outboxSize bound the bytes that wait for a slow reader.
	dataPerLine = 32 << 10
	outboxSize  = 64
	// maxLine is far above a line of data, since a user's program may print anything before it becomes an agent.
	maxLine = 64 << 20
	// StreamWindow keeps a distant link busy while it carries a long list of files.
	StreamWindow = 2 << 20
)

// ErrGoodbye is why a connection has ended if the cluster said goodbye.
var ErrGoodbye = errors.New("the cluster has ended")

// Process is the program at the other end of a link, such as a *process.Process.
type Process interface {
	heartbeat.Source
	io.Writer
	Stop(grace time.Duration) error
}

// News is what one end tells the other outside any call.
type News struct {
	// Note is text for the user.
	Note string `json:",omitempty"`
	// Progress counts the bytes that the agent has done since its last line.
	Progress int64 `json:",omitempty"`
	// Goodbye is the cluster's last line. Without it, the end of the agent's stdin may be only a lost connection.
	Goodbye bool `json:",omitempty"`
	// Leaving names the signal that has ended the agent's work. The agent keeps its files a little longer, for a
	// successor to take over.
	Leaving string `json:",omitempty"`
	// Stuck says that the agent has removed all that it can, and that a stalled disk may keep it from ending.
	Stuck bool `json:",omitempty"`
}

// Line is the unit of a link. An empty line is a heartbeat.
type Line struct {
	Data []byte `json:",omitempty"`
	News
}

// Link is either end of an agent's stdin and stdout, as the connection that yamux needs. It is written by hand because
// srun passes on whole lines only. News travels beside yamux and not in it, so that a shell can say goodbye for a
// process that was killed in the middle of a frame.
type Link struct {
	*io.PipeReader
	received *io.PipeWriter
	outbox   chan Line
	Session  *yamux.Session
	// open ends when the session does.
	open  context.Context
	close context.CancelFunc
}

// New takes yamux.Client or yamux.Server.
func New(start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *Link {
	l := &Link{outbox: make(chan Line, outboxSize)}
	l.PipeReader, l.received = io.Pipe()
	l.open, l.close = context.WithCancel(context.Background())
	config := yamux.DefaultConfig()
	config.MaxStreamWindowSize = StreamWindow
	config.LogOutput = io.Discard
	// The timeouts of yamux go by the clock, and would end the session of a process that was only suspended.
	config.EnableKeepAlive = false
	config.StreamOpenTimeout = 0
	config.ConnectionWriteTimeout = math.MaxInt64
	l.Session, _ = start(l, config) // only a wrong config fails
	return l
}

// Write never fails. Once the other end has gone, its exit status explains more than a broken pipe would.
func (l *Link) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, dataPerLine) {
		l.Send(l.open, Line{Data: bytes.Clone(chunk)})
	}
	return len(data), nil
}

func (l *Link) Close() error {
	l.close()
	return l.PipeReader.Close()
}

func (l *Link) Send(ctx context.Context, next Line) {
	select {
	case l.outbox <- next:
	case <-ctx.Done():
	}
}

// WriteLines passes the outbox and heartbeats to write, until that fails or ctx ends.
func (l *Link) WriteLines(ctx context.Context, write func(Line) error) {
	_ = heartbeat.Send(ctx, BeatInterval, Line{}, l.outbox, write) // the caller finds out either way
}

// Follow reads the lines of r on a goroutine of its own, which nobody waits for, because a pipe may block for good. The
// context ends with the connection, and has ErrGoodbye, io.EOF or a failure as its cause.
func (l *Link) Follow(ctx context.Context, r io.Reader) (context.Context, context.CancelCauseFunc) {
	connected, disconnect := context.WithCancelCause(ctx)
	go func() {
		err := l.ReadLines(r, func(news News) bool {
			if news.Goodbye {
				disconnect(ErrGoodbye)
			}
			return true
		})
		if err == nil {
			err = io.EOF
		}
		disconnect(err)
	}()
	return connected, disconnect
}

// ReadLines gives the data in r to the session, and the news to hear, until r ends or hear returns false. It then
// ends the session. It skips what comes before the first line of JSON, which a user's program may have printed.
func (l *Link) ReadLines(r io.Reader, hear func(News) (more bool)) error {
	defer func() { _ = l.received.Close() }() // closing a pipe cannot fail
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	// A process that is killed may leave half a line, or an empty one, before its watchdog says goodbye.
	var torn error
	for begun := false; lines.Scan(); {
		var next Line
		err := json.Unmarshal(lines.Bytes(), &next)
		switch {
		case torn != nil && !next.Goodbye:
			return torn
		case err == nil:
			begun = true
			torn = nil
			if !hear(next.News) {
				return nil
			}
			if len(next.Data) > 0 {
				_, _ = l.received.Write(next.Data) // a session that has ended needs no more data
			}
		case begun:
			torn = fmt.Errorf("the line %.40q is no message between a launcher and its agent", lines.Bytes())
		}
	}
	return errors.Join(lines.Err(), torn)
}
