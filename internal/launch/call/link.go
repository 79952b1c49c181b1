package call

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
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
	// streamWindow keeps a distant link busy while it carries a long list of files.
	streamWindow = 2 << 20
	// maxStreams is far above the one connection that a worker has, and the few that are closing.
	maxStreams = 16
)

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

// line is the unit of a link. An empty line is a heartbeat.
type line struct {
	Data []byte `json:",omitempty"`
	News
}

// link is either end of an agent's stdin and stdout, as the connection that yamux needs. It is written by hand because
// srun passes on whole lines only. News travels beside yamux and not in it, so that a shell can say goodbye for a
// process that was killed in the middle of a frame.
type link struct {
	*io.PipeReader
	received *io.PipeWriter
	outbox   chan line
	session  *yamux.Session
	// open ends when the session does.
	open  context.Context
	close context.CancelFunc
}

// newLink takes yamux.Client or yamux.Server.
func newLink(start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *link {
	l := &link{outbox: make(chan line, outboxSize)}
	l.PipeReader, l.received = io.Pipe()
	l.open, l.close = context.WithCancel(context.Background())
	config := yamux.DefaultConfig()
	config.MaxStreamWindowSize = streamWindow
	config.LogOutput = io.Discard
	// The timeouts of yamux go by the clock, and would end the session of a process that was only suspended.
	config.EnableKeepAlive = false
	config.StreamOpenTimeout = 0
	config.ConnectionWriteTimeout = math.MaxInt64
	l.session, _ = start(l, config) // only a wrong config fails
	return l
}

// Write never fails. Once the other end has gone, its exit status explains more than a broken pipe would.
func (l *link) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, dataPerLine) {
		l.send(l.open, line{Data: bytes.Clone(chunk)})
	}
	return len(data), nil
}

func (l *link) Close() error {
	l.close()
	return l.PipeReader.Close()
}

func (l *link) send(ctx context.Context, next line) {
	select {
	case l.outbox <- next:
	case <-ctx.Done():
	}
}

// writeLines passes the outbox and heartbeats to write, until that fails or ctx ends.
func (l *link) writeLines(ctx context.Context, write func(line) error) {
	_ = heartbeat.Send(ctx, BeatInterval, line{}, l.outbox, write) // the caller finds out either way
}

// readLines gives the data in r to the session, and the news to hear, until r ends or hear returns false. It then
// ends the session. It skips what comes before the first line of JSON, which a user's program may have printed.
func (l *link) readLines(r io.Reader, hear func(News) (more bool)) error {
	defer func() { _ = l.received.Close() }() // closing a pipe cannot fail
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	// A process that is killed may leave half a line, or an empty one, before its watchdog says goodbye.
	var torn error
	for begun := false; lines.Scan(); {
		var next line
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

// splice copies between a stream and a connection, until both directions have ended.
func splice(stream, conn net.Conn) {
	// No error here needs reporting: the worker and its master each find their connection closed.
	go func() {
		_, _ = io.Copy(stream, conn)
		_ = stream.Close()
	}()
	_, _ = io.Copy(conn, stream)
	// If a write has failed, conn may still have its last bytes to be read. It stays open until the stream ends.
	_, _ = io.Copy(io.Discard, stream)
	_ = conn.Close()
}
