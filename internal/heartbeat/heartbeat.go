// Package heartbeat detects a peer that has stopped without closing its connection.
//
// One end sends a message at every interval, even when it has nothing to say. The other end gives up once it has
// received nothing for a timeout. Masters, workers and agents all watch each other in this way.
package heartbeat

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// leastStep is the longest that Read waits at a time, unless the reader has a longer Step.
const leastStep = 200 * time.Millisecond

// Send writes each message of the outbox, which may be nil, and writes beat at every interval. It returns the first
// error of write, or nil once ctx has ended.
func Send[Message any](
	ctx context.Context, interval time.Duration, beat Message, outbox <-chan Message, write func(Message) error,
) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		next := beat
		select {
		case next = <-outbox:
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		if err := write(next); err != nil {
			return err
		}
	}
}

// Source is the receiving end of a socket or a pipe.
type Source interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// Reader reads from a peer that sends heartbeats.
type Reader struct {
	Source Source
	// Timeout returns how long the peer may be silent, or zero for no limit. It may shrink during a Read.
	Timeout func() time.Duration
	// Step lets Read wait so long at a time, and so sleep from one heartbeat to the next. Read notices only after a
	// step that the timeout has shrunk, and counts a suspension of this process as one step.
	Step time.Duration
}

// Read fails with os.ErrDeadlineExceeded once the peer has been silent for the timeout. It adds up short waits and
// does not read the clock, so that a process which was itself suspended does not blame its peer.
func (r Reader) Read(p []byte) (int, error) {
	step := max(r.Step, leastStep)
	for waited := time.Duration(0); ; waited += step {
		var deadline time.Time
		if timeout := r.Timeout(); timeout > waited {
			deadline = time.Now().Add(min(step, timeout-waited))
		} else if timeout > 0 {
			return 0, os.ErrDeadlineExceeded
		}
		// This fails only on a closed connection, whose Read then returns its last bytes or a better error.
		_ = r.Source.SetReadDeadline(deadline)
		n, err := r.Source.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
	}
}
