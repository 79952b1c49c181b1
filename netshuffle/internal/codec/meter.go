package codec

import (
	"slices"
	"time"
)

// A sample of the link's pace ends after sampleBytes or after sampleTime, whichever comes first.
const (
	sampleBytes = 1 << 20
	sampleTime  = 100 * time.Millisecond
)

// Pace is a cost in nanoseconds for each byte.
type Pace float64

// sharedClock runs at 1/active of real time, which splits the time during which
// a node's link is busy evenly among the replies that are on it.
type sharedClock struct {
	share   time.Duration
	updated time.Duration
	active  int
}

func (c *sharedClock) advance(now time.Duration, change int) time.Duration {
	if c.active > 0 {
		c.share += (now - c.updated) / time.Duration(c.active)
	}
	c.updated = now
	c.active += change
	return c.share
}

// linkMeter estimates the pace to one peer from acknowledged replies. Anything else
// that delays a reply (disks, codecs, busy cores) only makes the link look
// slower, so the best recent sample is the truest.
type linkMeter struct {
	raw, coded tally // counted apart, so that slow codecs do not hide a fast link
	samples    []Pace
	untilTrial int
}

type tally struct {
	bytes int
	time  time.Duration
}

const samplesKept = 32

func (m *linkMeter) record(wireBytes int, took time.Duration, coded bool) {
	sum := &m.raw
	if coded {
		sum = &m.coded
	}
	sum.bytes += wireBytes
	sum.time += took
	if sum.bytes >= sampleBytes || sum.time >= sampleTime && sum.bytes > 0 {
		if len(m.samples) == samplesKept {
			m.samples = slices.Delete(m.samples, 0, 1)
		}
		m.samples = append(m.samples, Pace(sum.time)/Pace(sum.bytes))
		*sum = tally{}
	}
}

// pace returns the estimate, or guess while there is no sample.
func (m *linkMeter) pace(guess Pace) Pace {
	if len(m.samples) == 0 {
		return guess
	}
	return slices.Min(m.samples)
}
