package netshuffle

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Silence returns for how long calls to peer have waited, or failed, without receiving a byte from it. All calls share
// one clock, which keeps running when a call fails and the next one dials again. Any byte resets the clock, so a slow
// link does not count, and neither does a peer that nobody calls. If the peer has several addresses, Silence returns
// the longest of their times.
func (n *Node) Silence(peer string) time.Duration {
	p := n.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	var longest time.Duration
	for address := range strings.SplitSeq(peer, ",") {
		if to := p.paths[address]; to != nil {
			longest = max(longest, to.silence.length(p.now()))
		}
	}
	return longest
}

// silenceClock measures for how long calls on one path have received nothing. Its times come from pool.now.
type silenceClock struct {
	// maxGap is the longest pause between two calls that the clock runs through. After a longer pause, nothing is
	// known of the path.
	maxGap time.Duration
	// since is when the silence began. It is atomic because every read from a link moves it.
	since atomic.Int64

	mu      sync.Mutex
	waiting int // calls that are dialling or reading
	// lastEnd is when the latest call ended, and unanswered says that the call failed or was cancelled.
	lastEnd    time.Duration
	unanswered bool
}

// hear notes that bytes have come.
func (c *silenceClock) hear(now time.Duration) { c.since.Store(int64(now)) }

func (c *silenceClock) beginCall(now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isRunning(now) {
		c.since.Store(int64(now))
	}
	c.waiting++
}

func (c *silenceClock) endCall(now time.Duration, answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered {
		c.hear(now)
	}
	c.waiting--
	c.lastEnd = now
	c.unanswered = !answered
}

func (c *silenceClock) isRunning(now time.Duration) bool {
	return c.waiting > 0 || c.unanswered && now-c.lastEnd <= c.maxGap
}

// length returns the clock's reading. A pause after a failed call counts only once the next call has begun.
func (c *silenceClock) length(now time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isRunning(now) {
		return 0
	}
	if c.waiting == 0 {
		now = c.lastEnd
	}
	return max(now-time.Duration(c.since.Load()), 0)
}
