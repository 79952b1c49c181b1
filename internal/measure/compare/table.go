package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// IsEmpty reports whether the files have nothing to set side by side.
func (c Comparison) IsEmpty() bool { return len(c.Pairs) == 0 && len(c.limitRows()) == 0 }

// Remarks returns the warnings and failures that a decision does not already give as its reasons. The decision is
// nil if the comparison is not a gate.
func (c Comparison) Remarks(decision *Decision) []string {
	given := map[string]bool{}
	if decision != nil {
		for _, reason := range decision.Reasons {
			given[reason] = true
		}
	}
	return slices.DeleteFunc(slices.Concat(c.Failures, c.Warnings), func(remark string) bool { return given[remark] })
}

// Doc lists what differs and the remarks, and then has a table and an answer for each pair. The threshold is in
// percent. The caller places the decision's own Doc before or after this one.
func (c Comparison) Doc(threshold float64, decision *Decision) doc.Doc {
	remarks := doc.Troubles("Warning", c.Remarks(decision)...)
	if c.IsEmpty() {
		return doc.Doc{remarks}
	}
	d := doc.Doc{slices.Concat(c.sides(), c.differences(), remarks), c.limitsTable()}
	for _, p := range c.Pairs {
		heading := doc.Heading{
			Title: fmt.Sprintf("%s of %s: %d old and %d new trials",
				p.New.Job, doc.Bytes(p.New.Bytes), len(p.Old.Good), len(p.New.Good)),
			Detail: describe.Shared(p.New, p.Old),
		}
		if p.inTurns {
			heading.Title += ", in turns"
		}
		if p.first != nil {
			heading.Title += ", against " + p.oldName()
		}
		answer, why := p.answer(c.Metric, threshold)
		facts := append(p.disturbanceFacts(),
			doc.Fact{Label: "Answer", Text: fmt.Sprintf("%s: %s.", answer, why), Tone: doc.Strong})
		d = append(d, heading, p.table(), facts)
	}
	return d
}

// BuildsDoc shows a file whose trials took turns, by the metric and the threshold that its own gate had.
func BuildsDoc(f resultfile.File) doc.Doc {
	c := Builds(f)
	if gate := f.Against.Gate; gate != nil {
		return c.Doc(gate.Threshold, nil)
	}
	return c.Doc(DefaultThreshold, nil)
}

// sides names the two files if they were picked from a history.
func (c Comparison) sides() doc.Facts {
	if !c.isOfHistory {
		return nil
	}
	return doc.Facts{
		{Label: "OLD", Text: resultName(&c.Old) + ", the result before the latest"},
		{Label: "NEW", Text: resultName(&c.New) + ", the latest"},
	}
}

// workersOf returns the workers of a file's first trial that has any.
func workersOf(f *resultfile.File) []resultfile.Worker {
	if i := slices.IndexFunc(f.Trials, func(t resultfile.Trial) bool { return len(t.Workers) > 0 }); i >= 0 {
		return f.Trials[i].Workers
	}
	return nil
}

// probedWorkers returns workersOf, if they were probed.
func probedWorkers(f *resultfile.File) []resultfile.Worker {
	if workers := workersOf(f); len(workers) > 0 && workers[0].Limits != nil {
		return workers
	}
	return nil
}

func hostNames(f *resultfile.File) string {
	const most = 4
	var names []string
	for _, h := range hardware.LimitsByHost(workersOf(f)) {
		names = append(names, h.Name)
	}
	return english.WordSeries(doc.Few(names, most, "more"), "and")
}

func (c Comparison) differences() (facts doc.Facts) {
	seen := map[doc.Fact]bool{}
	add := func(what, was, is string) {
		fact := doc.Fact{
			Label: "Differs", Text: fmt.Sprintf("%s: %s in OLD, %s in NEW", what, cmp.Or(was, "none"),
				cmp.Or(is, "none")),
		}
		if was != is && !seen[fact] {
			seen[fact] = true
			facts = append(facts, fact)
		}
	}
	for _, p := range c.Pairs {
		if p.first != nil {
			continue
		}
		for _, setting := range describe.AllSettings {
			add(setting.Name, setting.Value(p.Old.Setup), setting.Value(p.New.Setup))
		}
	}
	add("hosts", hostNames(&c.Old), hostNames(&c.New))
	add("hardware", strings.Join(describe.Hardware(workersOf(&c.Old)), " and "),
		strings.Join(describe.Hardware(workersOf(&c.New)), " and "))
	add("version", c.Old.Version, c.New.Version)
	if c.New.Against == nil {
		add("label", c.Old.Label, c.New.Label)
	}
	return facts
}

// limitRow is one probed rate in OLD and in NEW: the sum over the hosts, and the rate of the slowest host.
type limitRow struct {
	hardware.Measure
	total, least [2]float64
}

// limitRows is empty if the files have trials to compare on the same hosts.
func (c Comparison) limitRows() (rows []limitRow) {
	sides := [2][]resultfile.Worker{probedWorkers(&c.Old), probedWorkers(&c.New)}
	if sides[0] == nil || sides[1] == nil || len(c.Pairs) > 0 && hostNames(&c.Old) == hostNames(&c.New) {
		return nil
	}
	for _, m := range hardware.Measures {
		row := limitRow{Measure: m}
		for i, workers := range sides {
			rates := calc.Sample(hardware.LimitsByHost(workers),
				func(h hardware.HostLimits) float64 { return m.Of(h.Limits) })
			row.total[i] = rates.Sum()
			row.least[i] = rates.Quantile(0)
		}
		if max(row.total[0], row.total[1]) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func (c Comparison) limitsTable() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Limit\n(MB/s)", Left: true}, {Title: "Old,\nall hosts"}, {Title: "New,\nall hosts"}, {Title: "Change"},
		{Title: "Old,\nslowest host"}, {Title: "New,\nslowest host"}, {Title: "Change"},
	}}
	for _, row := range c.limitRows() {
		cells := []string{row.Title(" ")}
		for _, rates := range [][2]float64{row.total, row.least} {
			change := ""
			if rates[1] > 0 {
				change = signedPercent(100 * (rates[1]/rates[0] - 1))
			}
			cells = append(cells, doc.MB(rates[0]), doc.MB(rates[1]), change)
		}
		table.Add("", cells...)
	}
	return table
}

func (p Pair) disturbanceFacts() doc.Facts {
	older, newer, matters := p.disturbance()
	if !matters {
		return nil
	}
	var sides []string
	if older > 0 {
		sides = append(sides, doc.Percent(older)+" in "+p.oldName())
	}
	if newer > 0 {
		sides = append(sides, doc.Percent(newer)+" in NEW")
	}
	text := "other programs took a part of the cores or disks: " + strings.Join(sides, " and ")
	if !p.inTurns {
		text += "; bench --against evens that out"
	}
	return doc.Facts{{Label: "Disturbed", Text: text + ".", Tone: doc.Bad}}
}

// measureRow is one figure of the trials on both sides.
type measureRow struct {
	name, unit    string
	better, worse string // the words for a smaller figure, and for a larger one
	metric        Metric // set if a gate can judge this row
	Change
}

func (p Pair) rows() (rows []measureRow) {
	add := func(row measureRow, value func(*resultfile.Trial) float64) {
		if row.metric != "" {
			row.Change = p.change(row.metric)
		} else {
			row.Change = p.changeOf(value)
		}
		if row.Before.Center > 0 {
			rows = append(rows, row)
		}
	}
	for _, phase := range phases.Order {
		add(measureRow{name: string(phase), better: "faster", worse: "slower"},
			func(t *resultfile.Trial) float64 { return t.Phase(phase).Seconds })
	}
	add(measureRow{name: "total", better: "faster", worse: "slower", metric: Time}, Time.Of)
	if p.Old.Bytes != p.New.Bytes {
		add(measureRow{name: "per GB", better: "faster", worse: "slower"},
			func(t *resultfile.Trial) float64 { return t.Seconds / float64(t.Bytes) * 1e9 })
	}
	add(measureRow{name: "CPU", better: "less", worse: "more", metric: CPU}, CPU.Of)
	add(measureRow{name: "peak memory", unit: "MB", better: "less", worse: "more"},
		func(t *resultfile.Trial) float64 { return float64(t.PeakRSS()) / 1e6 })
	return rows
}

func (p Pair) table() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Phase", Left: true}, {Title: "Old (s)"}, {Title: "±"}, {Title: "New (s)"}, {Title: "±"},
		{Title: "Change"}, {Title: "Interval"}, {Title: "p"}, {Title: "Verdict", Left: true},
	}}
	if p.inTurns {
		table.Note = "A change comes from the ratio within each pair, so it need not be the ratio of the two medians."
	}
	for _, row := range p.rows() {
		figure := func(s benchmath.Summary) string {
			if row.unit != "" {
				return doc.Number(s.Center) + " " + row.unit
			}
			return doc.Seconds(s.Center, p.Old.MedianSeconds())
		}
		var pValue string
		if row.HasTrials && !p.inTurns {
			pValue = fmt.Sprintf("%.3f", row.P)
		}
		table.Add("", row.name, figure(row.Before), interval(row.Before), figure(row.After), interval(row.After),
			signedPercent(row.Percent), row.Interval(), pValue, row.verdict())
	}
	return table
}

// interval is empty under six trials, which give no 95% interval.
func interval(s benchmath.Summary) string {
	if math.IsInf(s.Hi, 0) || math.IsInf(s.Lo, 0) {
		return ""
	}
	return s.PctRangeString()
}

func (r measureRow) verdict() string {
	switch {
	case !r.HasTrials:
		return "too few trials"
	case !r.IsSignificant:
		return "within noise"
	case r.Percent > 0:
		return r.worse
	}
	return r.better
}
