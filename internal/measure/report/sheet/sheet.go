// Package sheet lays out the judgement of a cluster: one page to sign, and grids of the measurements behind it.
package sheet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// IsDue reports whether a file's report opens with the sheet, which it does if the user has asked for a judgement.
func IsDue(f *resultfile.File) bool {
	return f.Acceptance != nil && (f.Surveyed().IsAcceptance || len(f.Acceptance.Requirements) > 0)
}

// Doc returns the sheet of a file that has a judgement.
func Doc(f *resultfile.File) doc.Doc {
	a := f.Acceptance
	heading := doc.Heading{Title: outcome(a), Detail: doc.Join(", ", dateOf(f), f.Label, "dsort "+f.Version)}
	faults := doc.Troubles("Error", a.Errors...)
	faults = append(faults, findingFacts(a.Findings)...)
	var warnings doc.Facts
	for _, text := range a.Warnings {
		warnings = append(warnings, doc.Fact{Label: "Warning", Text: text + "."})
	}
	return doc.Doc{heading, faults, figureTable(a.Figures), slices.Concat(scopeFacts(f), warnings.Bounded())}
}

// Closing repeats the outcome after the details, since on a terminal they push the sheet out of sight.
func Closing(f *resultfile.File) doc.Facts {
	return doc.Facts{{Label: "Result", Text: outcome(f.Acceptance) + ". The sheet is at the top.", Tone: doc.Strong}}
}

func outcome(a *resultfile.Acceptance) string {
	switch {
	case len(a.Findings) > 0:
		return "FAIL: " + english.Plural(len(a.Findings), "finding", "")
	case !a.Passed:
		return "FAIL: the measurements are incomplete"
	}
	return "PASS"
}

// findingFacts lists every finding but the uplinks of many racks, which have no part to replace and would fill the
// page.
func findingFacts(findings []resultfile.Finding) (facts doc.Facts) {
	const mostUplinks = 4
	uplinks := calc.Filter(findings, func(f resultfile.Finding) bool { return f.Kind == resultfile.SlowUplink })
	seen := 0
	for _, f := range findings {
		fact := factOf(f)
		if f.Kind == resultfile.SlowUplink {
			seen++
		}
		switch {
		case f.Kind != resultfile.SlowUplink || seen < mostUplinks || len(uplinks) == mostUplinks:
			facts = append(facts, fact)
		case seen == mostUplinks:
			rest := calc.Sample(uplinks[seen-1:], func(f resultfile.Finding) float64 { return 8 * f.Measured }).Xs
			fact.Text = fmt.Sprintf("%d more groups share from %s to %s each; the result file has them.",
				len(rest), doc.Bits(rest[0]), doc.Bits(rest[len(rest)-1]))
			facts = append(facts, fact)
		}
	}
	return facts
}

// Findings lists a file's findings, for a report without a sheet.
func Findings(f *resultfile.File) (facts doc.Facts) {
	for _, finding := range cmp.Or(f.Acceptance, &resultfile.Acceptance{}).Findings {
		fact := factOf(finding)
		if strings.HasPrefix(string(finding.Kind), "slow-") {
			fact.Label = "Outlier"
		}
		facts = append(facts, fact)
	}
	return facts
}

var labels = map[resultfile.FindingKind]string{
	resultfile.Corruption: "Corruption", resultfile.Unreachable: "Unreachable", resultfile.MissingDisk: "No disk",
	resultfile.SlowDisk: "Slow disk", resultfile.BlockedPort: "Blocked", resultfile.WrongMTU: "MTU",
	resultfile.PacketLoss: "Packet loss", resultfile.SlowLink: "Slow link", resultfile.SlowUplink: "Uplink",
	resultfile.SlowPath: "Slow path", resultfile.SlowCPU: "Slow CPU", resultfile.Drift: "Drift",
	resultfile.UnlikeHost: "Unlike", resultfile.UnderMinimum: "Too low",
}

func factOf(f resultfile.Finding) doc.Fact {
	text := f.Reason + "."
	var parts []string
	const mostParts = 16
	for _, part := range f.Parts[:min(len(f.Parts), mostParts)] {
		parts = append(parts, part.String())
	}
	if len(f.Parts) > mostParts {
		parts = append(parts, fmt.Sprintf("the result file has all %d", len(f.Parts)))
	}
	if len(parts) > 0 {
		text += fmt.Sprintf(" %s: %s.", english.PluralWord(len(parts), "Part", ""), strings.Join(parts, "; "))
	}
	return doc.Fact{Label: cmp.Or(labels[f.Kind], "Finding"), Text: text, Tone: doc.Bad}
}

func dateOf(f *resultfile.File) string {
	if started := f.Surveyed().Started; !started.IsZero() {
		return started.UTC().Format("2006-01-02 15:04 UTC")
	}
	if len(f.Trials) == 0 {
		return ""
	}
	return f.Trials[0].Started
}

// figureNames are those of the figures whose measure's title would not do.
var figureNames = map[string]string{
	"disk_read": "Disks read", "disk_write": "Disks write", "tcp": "Link receives", "tcp_send": "Link sends",
	"tcp_even": "Even all-to-all", "uplink": "Uplink", "share": "Sort's share of the limit",
}

func figureTable(figures []resultfile.Figure) doc.Table {
	table := doc.Table{Columns: []doc.Column{
		{Title: "Figure", Left: true}, {Title: "Promised"}, {Title: "Typical"}, {Title: "Worst"},
		{Title: "Worst host", Left: true}, {Title: "Result", Left: true},
	}}
	for _, f := range figures {
		name := cmp.Or(figureNames[f.Name], f.Name)
		format := func(rate float64) string { return doc.MB(rate) + " MB/s" }
		switch {
		case f.Name == "share":
			format = doc.Percent
		case f.Name == "uplink" || strings.HasPrefix(f.Name, "tcp"):
			format = func(rate float64) string { return doc.Bits(8 * rate) }
		}
		cell := func(value float64) string {
			if value <= 0 {
				return ""
			}
			return format(value)
		}
		var tone doc.Tone
		result := ""
		if f.Unmet {
			tone = doc.Bad
			result = "NOT MET"
		} else if f.Promised > 0 {
			result = "met"
		}
		table.Add(tone, name, cell(f.Promised), cell(f.Typical), cell(f.Worst), f.WorstHost, result)
	}
	return table
}

// scopeFacts says what was tested.
func scopeFacts(f *resultfile.File) (facts doc.Facts) {
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, doc.Fact{Label: label, Text: text + "."})
		}
	}
	const mostKinds, mostWidth = 3, 200
	workers := f.FirstProbe()
	if c := hardware.Probed(workers); len(c.Nodes) > 0 {
		disks := int(calc.Sum(c.Nodes, func(n *hardware.Node) float64 { return float64(len(n.Drives)) }))
		add("Tested", fmt.Sprintf("%s with %s: %s", english.Plural(len(c.Nodes), "host", ""),
			english.Plural(disks, "disk", ""), doc.Shorten(hostlist.Fold(hardware.NamesOf(c.Nodes...)), mostWidth)))
	}
	add("Hardware", strings.Join(doc.Few(describe.Hardware(workers), mostKinds, "more kinds"), "; "))
	all := f.Series()
	for _, s := range all[:min(len(all), mostKinds)] {
		if len(s.Good) == 0 {
			continue
		}
		text := fmt.Sprintf("%s in %s (%s MB/s), valid; %s", doc.Bytes(s.Bytes), doc.Duration(s.MedianSeconds()),
			doc.MB(s.Rate()), describe.Setup(s.Setup))
		if s.Count() > 1 {
			text += "; the median of " + describe.TrialCount(s) + " trials"
		}
		add("Sorted", text)
		add("Bottleneck", s.Typical().Judged().Reason)
	}
	return facts
}
