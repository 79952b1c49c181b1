package forecast

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/report/doc"
)

// Write writes the estimate for a terminal.
func (e Estimate) Write(w io.Writer) error {
	s := e.Setup
	heading := doc.Heading{
		Title: fmt.Sprintf("Estimate: %s on %s in about %s, %s MB/s", doc.Bytes(s.Bytes),
			english.Plural(s.Workers, "worker", ""), doc.Duration(e.Seconds), doc.MB(float64(s.Bytes)/e.Seconds)),
		Detail: fmt.Sprintf("Not a measurement. Scaled from %s in %s: %s",
			doc.Bytes(e.From.Bytes), doc.Duration(e.From.Seconds), report.Describe(e.From.Setup())),
	}
	facts := doc.Facts{
		{Label: "Passes", Text: e.passes()}, {Label: "Memory", Text: e.memory()}, {Label: "Disk", Text: e.disk()},
	}
	if used := e.ratesUsed(); len(used) > 0 {
		facts = append(facts, doc.Fact{Label: "Rates", Text: strings.Join(used, ", ") + " for each worker"})
	}
	for _, caveat := range e.Caveats {
		facts = append(facts, doc.Fact{Label: "Caveat", Text: caveat})
	}
	facts = append(facts, doc.Fact{Label: "Bottleneck", Text: bottlenecks[e.Bottleneck]})
	return doc.Doc{heading, e.table(), facts}.WriteText(w)
}

var bottlenecks = map[report.Cause]string{
	report.Unknown:   "unknown.",
	report.DiskRead:  "the disks, mostly reads; --disk-rate shows what faster ones would give.",
	report.DiskWrite: "the disks, mostly writes; --disk-rate shows what faster ones would give.",
	report.Link:      "the network link; --link-rate shows what a faster one would give.",
	report.QUICCPU:   "QUIC's CPU cost; measure with --transport tls, or on a trusted network --transport tcp.",
	report.CPU:       "the CPU; more workers, or more cores for each, would help.",
	report.Overhead:  "start-up and coordination, as each worker has little to do.",
}

func (e Estimate) table() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Stage", Left: true}, {Title: "Time"}, {Title: "Disk busy"}, {Title: "Link busy"}, {Title: "CPU busy"},
	}}
	busy := func(seconds float64) string {
		if seconds <= 0 || e.Bottleneck == report.Unknown {
			return ""
		}
		return doc.Duration(seconds)
	}
	names := [stages]string{"sort", "merge"}
	if e.Setup.Workers > 1 {
		names[merging] = "shuffle, merge"
	}
	table.Add("", "start-up, sample, last sync", doc.Duration(e.Fixed))
	for i, s := range e.Stages {
		table.Add("", names[i], doc.Duration(s.Seconds), busy(s.Disk), busy(s.Link), busy(s.CPU))
	}
	table.Add(doc.Strong, "total", doc.Duration(e.Seconds))
	return table
}

func (e Estimate) passes() string {
	text := fmt.Sprintf("%d over the data", e.Passes())
	runs := humanize.Comma(int64(e.Runs)) + english.PluralWord(e.Runs, " run", " runs")
	switch {
	case e.Whole:
		return text + "; it fits in memory"
	case !e.RunsOnDisk:
		return text + ", with " + runs + " in memory"
	}
	return text + ", with " + runs + " on disk"
}

func (e Estimate) memory() string {
	text := doc.Bytes(e.Setup.Memory) + " for each worker"
	if least := memoryForOneMerge(e.Setup); e.Merges > 1 {
		text += "; with " + doc.Bytes(least) + ", one merge would do"
	} else if e.RunsOnDisk {
		text += "; " + doc.Bytes(least) + " is enough for this number of passes"
	}
	return text
}

func (e Estimate) disk() string {
	share := float64(e.Setup.Bytes) / float64(e.Setup.Workers)
	if e.RunsOnDisk {
		return fmt.Sprintf("%s for each worker: %s each of input, runs and output",
			doc.Bytes(3*share), doc.Bytes(share))
	}
	return fmt.Sprintf("%s for each worker: %s each of input and output", doc.Bytes(2*share), doc.Bytes(share))
}

// ratesUsed lists the rates that are known. A link's is in bits too, as links are sold.
func (e Estimate) ratesUsed() (used []string) {
	add := func(name string, rate float64, suffix string) {
		if doc.MB(rate) != "" {
			used = append(used, name+" "+doc.MB(rate)+" MB/s"+suffix)
		}
	}
	r := e.rates
	if r.read == r.mixed && r.write == r.mixed {
		add("disk", r.mixed, "")
	} else {
		add("disk read", r.read, "")
		add("disk write", r.write, "")
		add("disk r+w", r.mixed, "")
	}
	if e.Setup.Workers > 1 {
		add("link", r.link, " ("+humanize.SIWithDigits(8*r.link, 1, "bit/s")+")")
	}
	return used
}
