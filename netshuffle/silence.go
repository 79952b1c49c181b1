package netshuffle

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Silence returns for how long calls to peer have waited, or failed, without a byte from it. All calls share this
// clock, and it runs on when one fails and the next dials again. Any byte starts it afresh, so a slow link is not
// silent, and neither is a peer that nobody calls. Of a peer's several addresses, the longest silent one counts.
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

// silenceClock times the silence of one path. Its times are those of pool.now.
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

// length counts a pause after a failed call only once the next call has begun.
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
