package netshuffle

import (
	"math"
	"sync"
	"time"
)

const (
	// allowanceStep is the minimum allowance, and the unit of larger ones, so that the column codec's tiles stay whole.
	allowanceStep = 64 << 10
	// The allowance doubles after doublingBytes have arrived without loss. On a fast link that takes only a moment.
	doublingBytes = 2 << 20
	// caution divides that growth while replies are slow on a path that is slow too, or has overflowed, since they may
	// be waiting in a queue.
	caution = 32
	// slowReply is long enough that smaller allowances add no cost that matters.
	slowReply = 10 * time.Millisecond
	// An allowance is never less than what the path brings in paceTime, as measured over rateTime. A smaller one would
	// shorten no queue by much, and cost more wake-ups.
	paceTime = 20 * time.Millisecond
	rateTime = 200 * time.Millisecond
	// fading is what is left of that least allowance after each rateTime in which the path brought less.
	fading = 0.8
)

// throttle paces the replies on one path. When every node pulls from every other, queues overflow, some flows stall,
// and the merges that wait for them leave the links idle. A small allowance keeps the queues short and gives all flows
// the same pace, while requests, and so the sender's reads, stay large. It reads no clock, and is safe for concurrent
// use.
type throttle struct {
	mu      sync.Mutex
	size    float64
	usual   time.Duration // a moving average of the replies' times
	hasLost bool          // a slow reply has lost packets

	least float64 // by paceTime
	// bytes have arrived since that time.
	bytes int
	since time.Time
}

// limit returns the most bytes that a sender may send before it waits for an acknowledgement.
func (t *throttle) limit() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int(t.size) / allowanceStep * allowanceStep
}

// record learns from the part of a reply that one allowance covered. The allowance shrinks only if there is both loss
// and delay, because a slow disk causes delay alone, and a fast link that is probing for its rate causes loss alone.
func (t *throttle) record(bytes int, began, now time.Time, lossy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	doublings := float64(bytes) / doublingBytes
	t.usual += (now.Sub(began) - t.usual) / 16
	t.measure(bytes, began, now)
	switch slow := t.usual > slowReply; {
	case slow && lossy:
		doublings = -1
		t.hasLost = true
	case slow && (t.hasLost || t.least < 2*allowanceStep):
		doublings /= caution
	}
	t.size = min(max(t.size*math.Exp2(doublings), t.least, allowanceStep), MaxRange)
}

func (t *throttle) measure(bytes int, began, now time.Time) {
	if t.bytes == 0 {
		t.since = began
	}
	t.bytes += bytes
	if took := now.Sub(t.since); took >= rateTime {
		t.least = max(float64(t.bytes)*float64(paceTime)/float64(took), fading*t.least)
		t.bytes = 0
	}
}
