package mrjob

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dsort/dsort/internal/engine/job"
)

// The master keeps every task's counters, so they are few and their names short.
const (
	maxCounters    = 100
	maxCounterName = 64
)

// Counters are what one attempt has counted. One goroutine uses them.
type Counters struct {
	byName map[string]*int64
	fail   func(error)
}

// Named returns a pointer to a counter. A name that is refused fails the job, and gets a counter that nobody reads.
func (c *Counters) Named(name string) *int64 {
	if count := c.byName[name]; count != nil {
		return count
	}
	// With a copy, the caller's string can stay on its stack, and no longer text is kept alive.
	return c.add(strings.Clone(name))
}

func (c *Counters) add(name string) *int64 {
	count := new(int64)
	if err := checkCounter(name, len(c.byName)); err != nil {
		c.fail(&job.FatalError{Err: err})
		return count
	}
	if c.byName == nil {
		c.byName = map[string]*int64{}
	}
	c.byName[name] = count
	return count
}

// checkCounter checks the name of a new counter, and that the job may have one more than the others.
func checkCounter(name string, others int) error {
	unprintable := func(r rune) bool { return !strconv.IsPrint(r) }
	switch {
	case name == "" || len(name) > maxCounterName:
		return fmt.Errorf("the counter name %.64q has %d bytes; give it 1 to %d", name, len(name), maxCounterName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable):
		return fmt.Errorf("the counter name %q is not printable UTF-8; rename it", name)
	case others >= maxCounters:
		return fmt.Errorf("counter %q is one more than the %d that a job may have; "+
			"to count by a value of the data, emit it as a key", name, maxCounters)
	}
	return nil
}

func (c *Counters) values() map[string]int64 {
	values := make(map[string]int64, len(c.byName))
	for name, count := range c.byName {
		values[name] = *count
	}
	return values
}

// sumCounters adds up tasks' outcomes. Each task has one, however many attempts it took.
func sumCounters(outcomes []job.Outcome) (map[string]int64, error) {
	totals := map[string]int64{}
	for _, outcome := range outcomes {
		for _, name := range slices.Sorted(maps.Keys(outcome.Counters)) {
			if _, known := totals[name]; !known {
				if err := checkCounter(name, len(totals)); err != nil {
					return nil, err
				}
			}
			totals[name] += outcome.Counters[name]
		}
	}
	return totals, nil
}
