package compare

import (
	"cmp"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// csvRow is one row of a comparison's CSV. A number that is 0 leaves its cell empty.
type csvRow struct {
	oldSetup, newSetup, measure, unit string
	was, is, ratio, low, high, p      float64
	answer, first                     string
}

func (r csvRow) cells() (row doc.CSVRow) {
	row.Text("old_setup", r.oldSetup)
	row.Text("new_setup", r.newSetup)
	row.Text("measure", r.measure)
	row.Text("unit", r.unit)
	row.Number("old", r.was)
	row.Number("new", r.is)
	row.Number("ratio", r.ratio)
	row.Number("p", r.p)
	row.Text("answer", r.answer)
	row.Number("ratio_low", r.low)
	row.Number("ratio_high", r.high)
	row.Text("first_result", r.first)
	return row
}

// WriteCSV writes a row for each probed rate, and for each figure of each pair. Rows for the remarks follow, and then
// rows for the decision and its reasons, if there is a decision. Those rows have their text in the column "answer".
func (c Comparison) WriteCSV(w io.Writer, threshold float64, decision *Decision) error {
	var rows []doc.CSVRow
	for _, row := range c.limitRows() {
		rows = append(rows, csvRow{
			oldSetup: resultfile.ProbeJob, newSetup: resultfile.ProbeJob, measure: row.Name, unit: "MB/s",
			was: row.total[0] / 1e6, is: row.total[1] / 1e6, ratio: row.total[1] / row.total[0],
		}.cells())
	}
	for _, p := range c.Pairs {
		for _, row := range p.rows() {
			r := csvRow{
				oldSetup: describe.Job(p.Old.Setup), newSetup: describe.Job(p.New.Setup), measure: row.name,
				unit: cmp.Or(row.unit, "s"), was: row.Before.Center, is: row.After.Center, ratio: 1 + row.Percent/100,
				p: row.P,
			}
			if row.HasTrials {
				r.low = 1 + row.Low/100
				r.high = 1 + row.High/100
			}
			if row.metric == c.Metric {
				answer, _ := p.answer(c.Metric, threshold)
				r.answer = string(answer)
			}
			if p.first != nil {
				r.first = p.first.Name()
			}
			rows = append(rows, r.cells())
		}
	}
	addTexts := func(measure string, texts ...string) {
		for _, text := range texts {
			rows = append(rows, csvRow{measure: measure, answer: text}.cells())
		}
	}
	addTexts("warning", c.Remarks(decision)...)
	if decision != nil {
		addTexts("gate", decision.Outcome.Name())
		addTexts("reason", decision.Reasons...)
	}
	return doc.WriteCSV(w, slices.Values(rows))
}
