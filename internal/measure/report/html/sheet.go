package html

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/report/sheet"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// A grid of over roomyRows rows has tiles without figures, in blocks of blockRows. A matrix has one block.
	roomyRows = 16
	blockRows = 64
)

// sheetMarkup returns the sheet, which prints on a page of its own, and the grids. It is empty if no sheet is due.
func sheetMarkup(f *resultfile.File) string {
	if !sheet.IsDue(f) {
		return ""
	}
	class := "failed"
	if f.Acceptance.Passed {
		class = "passed"
	}
	return fmt.Sprintf("<section class=\"sheet %s\">\n%s</section>\n%s", class, markup(sheet.Doc(f)...), gridsMarkup(f))
}

func gridsMarkup(f *resultfile.File) string {
	var out strings.Builder
	for _, g := range sheet.Grids(f) {
		if g.IsMatrix {
			g = g.Binned(blockRows)
		}
		class := "grids"
		isDense := len(g.Rows) > roomyRows || g.IsNeutral
		if isDense {
			class += " dense"
		}
		fmt.Fprintf(&out, "<figure class=\"grid\">\n<figcaption>%s%s</figcaption>\n<div class=%q>\n",
			element("b", "title", g.Title), legendOf(g), class)
		for first := 0; first < len(g.Rows); first += blockRows {
			writeBlock(&out, g, first, isDense)
		}
		out.WriteString("</div>\n" + element("p", "note", g.Note) + "</figure>\n")
	}
	return out.String()
}

// grades are the least shares of the colours of a cell, from the best. neutralGrades are those of a neutral grid.
var (
	grades        = []float64{0.85, 0.75, 0.5, 0}
	neutralGrades = []float64{0.75, 0.5, 0.1, 0}
)

func legendOf(g sheet.Grid) (legend string) {
	if g.IsNeutral {
		return ""
	}
	legend = `<span><i class="g0"></i>as usual</span>`
	for i, least := range grades[:len(grades)-1] {
		legend += fmt.Sprintf(`<span><i class="g%d"></i>under %s</span>`, i+1, doc.Percent(least))
	}
	return legend
}

func writeBlock(out *strings.Builder, g sheet.Grid, first int, isDense bool) {
	const nameWidth = 30
	palette, limits := "g", grades
	if g.IsNeutral {
		palette = "n"
		limits = neutralGrades
	}
	out.WriteString("<table>\n<tr><th></th>")
	for _, title := range g.Columns {
		top, bottom, _ := strings.Cut(title, "\n")
		between := "<br>"
		if isDense {
			between = " "
		}
		out.WriteString("<th>" + doc.Join(between, escape(doc.Shorten(top, nameWidth)), escape(bottom)) + "</th>")
	}
	for row := first; row < min(first+blockRows, len(g.Rows)); row++ {
		out.WriteString("\n<tr><th>" + escape(doc.Shorten(g.Rows[row], nameWidth)) + "</th>")
		for column := range g.Columns {
			cell, isSet := g.Cells[[2]int{row, column}]
			grade := slices.IndexFunc(limits, func(least float64) bool { return cell.Share >= least })
			switch {
			case !isSet || grade < 0:
				out.WriteString("<td>")
			case !isDense:
				fmt.Fprintf(out, "<td class=%s%d>%s", palette, grade, escape(cell.Text))
			case grade == 0 || g.IsNeutral:
				fmt.Fprintf(out, "<td class=%s%d>", palette, grade)
			default:
				fmt.Fprintf(out, `<td class=%s%d title="%s">`, palette, grade, escape(cell.Text))
			}
		}
	}
	out.WriteString("\n</table>\n")
}
