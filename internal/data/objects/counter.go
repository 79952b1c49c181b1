package objects

import (
	"sync"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
)

// Counter counts what a process asks of a store. The zero value is ready for use, and nil counts nothing.
type Counter struct {
	mu     sync.Mutex
	counts meter.StoreCounters
	busy   meter.Busy
}

// Counts returns the counts so far.
func (c *Counter) Counts() meter.StoreCounters {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.counts
	counts.WaitSeconds = c.busy.Until(time.Now()).Seconds()
	return counts
}

// Add adds to the counts.
func (c *Counter) Add(counts meter.StoreCounters) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.counts.Add(counts, 1)
	}
}

// wait counts the time until done is called.
func (c *Counter) wait() (done func()) {
	c.changeCalls(1)
	return func() { c.changeCalls(-1) }
}

func (c *Counter) changeCalls(calls int) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.busy.Change(calls, time.Now())
	}
}
