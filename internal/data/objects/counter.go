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

// Counts returns those so far.
func (c *Counter) Counts() meter.StoreCounters {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := c.counts
	counts.WaitSeconds = c.busy.Until(time.Now()).Seconds()
	return counts
}

func (c *Counter) count(add func(*meter.StoreCounters)) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		add(&c.counts)
	}
}

// wait counts the time until done is called.
func (c *Counter) wait() (done func()) {
	change := func(calls int) {
		c.count(func(*meter.StoreCounters) { c.busy.Change(calls, time.Now()) })
	}
	change(1)
	return func() { change(-1) }
}
