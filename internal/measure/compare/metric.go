package compare

import (
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Metric is the figure of a trial that a gate judges.
type Metric string

// The metrics.
const (
	// Time is the time that the job took.
	Time Metric = "time"
	// CPU is the CPU time of all workers. A busy machine moves it far less, but it does not show a longer wait.
	CPU Metric = "cpu"
)

// Of returns a trial's figure in seconds. It is 0 if the trial did not record that figure.
func (m Metric) Of(t *resultfile.Trial) float64 {
	if m == CPU {
		return phases.CPUSeconds(t)
	}
	return t.Seconds
}

// Noun returns the metric as a sentence names it.
func (m Metric) Noun() string {
	if m == CPU {
		return "CPU time"
	}
	return "time"
}

// worse returns the words that follow the size of an increase.
func (m Metric) worse() string {
	if m == CPU {
		return "slower in CPU time"
	}
	return "slower"
}

// loadCost returns what other programs add to the figure, as a multiple of their share of the hardware. They take the
// caches, which both metrics feel, and their share of the time, which CPU time does not count.
func (m Metric) loadCost() float64 {
	if m == CPU {
		return 1
	}
	return 2
}
