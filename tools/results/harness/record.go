package harness

import (
	"math"

	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Record is what the data file keeps of a section.
type Record struct {
	Setting
	Versions []string `json:"versions,omitempty"` // of other programs
	Commands []string `json:"commands"`
	Series   []Series `json:"series,omitempty"`
	Figures  []Figure `json:"figures,omitempty"`
}

// Setting is when, what and where a section measured.
type Setting struct {
	Date    string `json:"date"`
	Commit  string `json:"commit"`
	Machine string `json:"machine"`
}

// Series is every run of one command.
type Series struct {
	Name string `json:"name"`
	// Base is the name of the series that this one is compared with.
	Base       string  `json:"base,omitempty"`
	Bytes      int64   `json:"bytes"`
	Bound      float64 `json:"bound_seconds,omitempty"`
	Seconds    Figures `json:"seconds"`
	CPUSeconds Figures `json:"cpu_seconds,omitempty"`
	// PeakMB is the peak RSS of the largest process, or zero if it is too small to tell.
	PeakMB Figures `json:"peak_mb,omitempty"`
}

// Figure is a count or a ratio that a section found.
type Figure struct {
	What  string  `json:"what"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
}

// Series returns the contestant's runs so far.
func (c *Contestant) Series() Series {
	return Series{
		Name: Plain(c.Name), Bytes: c.Input.Bytes, Seconds: c.Times(), CPUSeconds: c.CPUTimes(),
		PeakMB: c.Each(func(r Measurement) float64 { return float64(r.peakRSS) / mb }),
	}
}

// SeriesOfTrials returns the trials of one configuration of "dsort bench".
func SeriesOfTrials(name string, trials resultfile.Series) Series {
	s := Series{Name: name, Bytes: trials.Bytes}
	for _, t := range trials.Good {
		s.Seconds = append(s.Seconds, t.Seconds)
		s.CPUSeconds = append(s.CPUSeconds, phases.CPUSeconds(t))
	}
	return s
}

// Show records the runs of some contestants, to be compared with the first.
func (r *Record) Show(field ...*Contestant) {
	var all []Series
	for _, c := range field {
		all = append(all, c.Series())
	}
	r.ShowSeries(all...)
}

// ShowSeries records some series, to be compared with the first.
func (r *Record) ShowSeries(all ...Series) {
	for _, s := range all {
		if len(all) > 1 {
			s.Base = all[0].Name
		}
		r.Series = append(r.Series, s)
	}
}

// Note records a count that has no target.
func (r *Record) Note(what string, count float64) { r.addFigure(what, count, "") }

func (r *Record) addFigure(what string, value float64, unit string) {
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		r.Figures = append(r.Figures, Figure{What: Plain(what), Value: value, Unit: unit})
	}
}
