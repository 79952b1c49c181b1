package link

import (
	"context"
	"encoding/json"
	"io"

	"github.com/hashicorp/yamux"
)

// Multiplex carries streams over the same kind of link as an agent has, with its heartbeats. It takes yamux.Client or
// yamux.Server. The context ends with the session, and has ErrGoodbye, io.EOF or a failure as its cause.
func Multiplex(
	start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), in io.Reader, out io.Writer,
) (*yamux.Session, context.Context) {
	l := New(start)
	connected, _ := l.Follow(context.Background(), in)
	context.AfterFunc(connected, func() { _ = l.received.Close() }) // closing a pipe cannot fail
	encoder := json.NewEncoder(out)
	go l.WriteLines(connected, func(next Line) error {
		_ = encoder.Encode(next) // this fails only if the other end has gone, which reading reports better
		return nil
	})
	return l.Session, connected
}
