package netshuffle

import (
	"math"
	"sync"
	"time"
)

const (
	// allowanceStep is the least allowance, and the unit of larger ones. The column codec's tiles stay whole.
	allowanceStep = 64 << 10
	// doublingBytes of replies without loss double the size. On a fast link that is a moment.
	doublingBytes = 2 << 20
	// caution slows that down for slow replies, which may be waiting in a queue already.
	caution = 32
	// slowReply is long enough that smaller allowances add no cost that matters.
	slowReply = 10 * time.Millisecond
)

// throttle paces the replies on one path. When every node pulls from every other, queues overflow, some flows stall,
// and the merges that wait for them leave the links idle. A small allowance keeps the queues short and gives all flows
// the same pace, while requests, and so the sender's reads, stay large. It reads no clock, and is safe for concurrent
// use.
type throttle struct {
	mu    sync.Mutex
	size  float64
	usual time.Duration // a moving average of the replies' times
}

// limit returns the most bytes that a sender may send before it waits for an acknowledgement.
func (t *throttle) limit() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int(t.size) / allowanceStep * allowanceStep
}

// record learns from the part of a reply that one allowance covered. It takes both loss and delay to shrink the
// allowance: a slow disk gives only the one, and a fast link that probes for its rate only the other.
func (t *throttle) record(bytes int, took time.Duration, lossy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	doublings := float64(bytes) / doublingBytes
	t.usual += (took - t.usual) / 16
	switch slow := t.usual > slowReply; {
	case slow && lossy:
		doublings = -1
	case slow:
		doublings /= caution
	}
	t.size = min(max(t.size*math.Exp2(doublings), allowanceStep), MaxRange)
}
