package forecast

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// WriteText writes the estimate for a terminal.
func (e Estimate) WriteText(w io.Writer) error {
	s := e.Setup
	heading := doc.Heading{
		Title: fmt.Sprintf("Estimate: %s on %s in about %s, %s MB/s", doc.Bytes(s.Bytes),
			english.Plural(s.Workers, "worker", ""), doc.Duration(e.Seconds), doc.MB(float64(s.Bytes)/e.Seconds)),
		Detail: fmt.Sprintf("Not a measurement. Scaled from %s in %s: %s",
			doc.Bytes(e.From.Bytes), doc.Duration(e.From.Seconds), describe.Setup(e.From.Setup())),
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

var bottlenecks = map[resultfile.Cause]string{
	"":                   "unknown.",
	resultfile.CauseDisk: "the disks; --disk-rate shows what faster ones would give.",
	resultfile.CauseLink: "the network link; --link-rate shows what a faster one would give.",
	resultfile.CauseTransport: "QUIC's CPU cost; measure with --transport tls, or on a trusted network --transport " +
		"tcp.",
	resultfile.CauseStore: "the object store, or the way to it.",
	resultfile.CauseCPU:   "the CPU; more workers, or more cores for each, would help.",
	resultfile.CauseDsort: "start-up and coordination, as each worker has little to do.",
}

func (e Estimate) table() doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Stage", Left: true}, {Title: "Time"}, {Title: "Disk busy"}, {Title: "Link busy"}, {Title: "CPU busy"},
	}}
	busy := func(seconds float64) string {
		if seconds <= 0 || e.Bottleneck == "" {
			return ""
		}
		return doc.Duration(seconds)
	}
	second := "merge"
	if e.Setup.Workers > 1 {
		second = "shuffle, merge"
	}
	table.Add("", "start-up, sample, last sync", doc.Duration(e.Fixed))
	table.Add("", "sort", doc.Duration(e.Sorting.Seconds), busy(e.Sorting.Disk), "", busy(e.Sorting.CPU))
	table.Add("", second, doc.Duration(e.Merging.Seconds), busy(e.Merging.Disk), "", busy(e.Merging.CPU))
	table.Add(doc.Strong, "total", doc.Duration(e.Seconds), "", busy(e.Link))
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
	if e.Merges > 1 {
		text += "; with " + doc.Bytes(e.OneMerge) + ", one merge would do"
	} else if e.RunsOnDisk {
		text += "; " + doc.Bytes(e.OneMerge) + " is enough for this number of passes"
	}
	return text
}

func (e Estimate) disk() string {
	var kept []string
	if !e.Stored.Input {
		kept = append(kept, "input")
	}
	if e.RunsOnDisk {
		kept = append(kept, "runs")
	}
	if !e.Stored.Output {
		kept = append(kept, "output")
	}
	share := float64(e.Setup.Bytes) / float64(e.Setup.Workers)
	switch len(kept) {
	case 0:
		return "none, as the input and the output are in the object store"
	case 1:
		return fmt.Sprintf("%s of %s for each worker", doc.Bytes(share), kept[0])
	}
	return fmt.Sprintf("%s for each worker: %s each of %s",
		doc.Bytes(float64(len(kept))*share), doc.Bytes(share), english.WordSeries(kept, "and"))
}

// ratesUsed lists the rates that are known. A link's rate is given in bits too.
func (e Estimate) ratesUsed() (used []string) {
	add := func(name string, rate float64, suffix string) {
		if doc.MB(rate) != "" {
			used = append(used, name+" "+doc.MB(rate)+" MB/s"+suffix)
		}
	}
	r := e.Rates
	if r.DiskRead == r.DiskMixed && r.DiskWrite == r.DiskMixed {
		add("disk", r.DiskMixed, "")
	} else {
		add("disk read", r.DiskRead, "")
		add("disk write", r.DiskWrite, "")
		add("disk r+w", r.DiskMixed, "")
	}
	if e.Setup.Workers > 1 {
		add("link", r.Link, " ("+doc.Bits(8*r.Link)+")")
	}
	return used
}
