package protocol

import (
	"context"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/heartbeat"
)

// MaxQueued bounds the messages that wait in either direction. It is far above what a worker's slots can cause.
const MaxQueued = 1 << 13

// Outbox holds the frames that wait for a connection. It takes memory only for the frames that are there, since a
// master has an outbox for each of thousands of workers.
type Outbox struct {
	// posted has a value if frames may be waiting.
	posted chan bool

	mu     sync.Mutex
	frames []Frame
	// taken is the list that Take has last returned, whose memory serves again.
	taken []Frame
}

// NewOutbox returns an empty outbox.
func NewOutbox() *Outbox { return &Outbox{posted: make(chan bool, 1)} }

// Post queues a frame without waiting. It returns false if MaxQueued frames are waiting already.
func (o *Outbox) Post(f Frame) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.frames) == MaxQueued {
		return false
	}
	o.frames = append(o.frames, f)
	if len(o.frames) == 1 {
		select {
		case o.posted <- true:
		default:
		}
	}
	return true
}

// Take empties the outbox. Its result is valid until the next call.
func (o *Outbox) Take() []Frame {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.taken)
	o.frames, o.taken = o.taken[:0], o.frames
	return o.taken
}

// emptyMessage is a heartbeat in either direction.
var emptyMessage = Frame("\x00\x00\x00\x02{}")

// Send writes the frames as they are posted, and all that are waiting at once. At every interval it calls beatDue,
// which may post a frame, and sends a heartbeat if there is nothing else to send. Once ctx has ended, it writes what is
// left and returns. It returns early if a write fails.
func (o *Outbox) Send(ctx context.Context, c *Conn, interval time.Duration, beatDue func()) error {
	err := heartbeat.Send(ctx, interval, false, o.posted, func(isPosted bool) error {
		if !isPosted {
			beatDue()
		}
		frames := o.Take()
		if len(frames) == 0 && !isPosted {
			return c.Write(emptyMessage)
		}
		return c.Write(frames...)
	})
	if err != nil {
		return err
	}
	return c.Write(o.Take()...)
}
