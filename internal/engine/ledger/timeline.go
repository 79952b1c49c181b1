package ledger

import (
	"cmp"
	"math"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// firstStep is in seconds. It doubles whenever a timeline would get too long.
	firstStep = 0.25
	// A timeline has at most maxSteps. On a large cluster it has fewer, to keep all timelines together within
	// allSteps.
	minSteps = 32
	maxSteps = 512
	allSteps = 200_000
)

// sample is a worker's counts over a stretch of time.
type sample struct{ diskRead, diskWritten, linkIn, linkOut, cpuSeconds, resident float64 }

func sampleOf(c resultfile.Counters, disks []resultfile.Disk, resident int64) sample {
	read, written := c.DiskTraffic(disks)
	return sample{
		diskRead: float64(read), diskWritten: float64(written), cpuSeconds: c.CPUSeconds, resident: float64(resident),
		// Not every system counts what passes an interface.
		linkIn: float64(cmp.Or(c.LinkIn, c.WireIn)), linkOut: float64(cmp.Or(c.LinkOut, c.WireOut)),
	}
}

func (s *sample) add(other sample, part float64) {
	s.diskRead += part * other.diskRead
	s.diskWritten += part * other.diskWritten
	s.linkIn += part * other.linkIn
	s.linkOut += part * other.linkOut
	s.cpuSeconds += part * other.cpuSeconds
	s.resident = max(s.resident, other.resident)
}

// timeline is a worker's samples in steps of equal length, from the start of the clock.
type timeline struct {
	step  float64
	most  int // steps
	steps []sample
}

func newTimeline(workers int) timeline {
	return timeline{step: firstStep, most: min(max(allSteps/workers, minSteps), maxSteps)}
}

// add divides a sample among the steps that it overlaps.
func (t *timeline) add(start, end float64, s sample) {
	if start = max(start, 0); end <= start {
		return
	}
	t.fit(end)
	t.steps = append(t.steps, make([]sample, max(int(math.Ceil(end/t.step))-len(t.steps), 0))...)
	for i := int(start / t.step); i < len(t.steps) && float64(i)*t.step < end; i++ {
		inside := min(end, float64(i+1)*t.step) - max(start, float64(i)*t.step)
		t.steps[i].add(s, inside/(end-start))
	}
}

// fit joins neighbouring steps until there is room for so many seconds.
func (t *timeline) fit(seconds float64) {
	for ; seconds > t.step*float64(t.most); t.step *= 2 {
		joined := make([]sample, (len(t.steps)+1)/2)
		for i, s := range t.steps {
			joined[i/2].add(s, 1)
		}
		t.steps = joined
	}
}

func (t *timeline) result() *resultfile.Timeline {
	if len(t.steps) == 0 {
		return nil
	}
	r := &resultfile.Timeline{}
	round := func(value float64) int64 { return int64(math.Round(value)) }
	for _, s := range t.steps {
		r.DiskRead = append(r.DiskRead, round(s.diskRead/1e3))
		r.DiskWritten = append(r.DiskWritten, round(s.diskWritten/1e3))
		r.LinkIn = append(r.LinkIn, round(s.linkIn/1e3))
		r.LinkOut = append(r.LinkOut, round(s.linkOut/1e3))
		r.CPU = append(r.CPU, round(s.cpuSeconds*1e3))
		r.Memory = append(r.Memory, round(s.resident/1e3))
	}
	return r
}

// addTimelines gives the trial's workers their timelines, which all get the same step.
func (l *Ledger) addTimelines() {
	for _, w := range l.workers {
		l.Trial.Step = max(l.Trial.Step, w.timeline.step)
	}
	for i, w := range l.workers {
		w.timeline.fit(l.Trial.Step * float64(w.timeline.most))
		l.Trial.Workers[i].Timeline = w.timeline.result()
	}
}
