package doc

import (
	"encoding/csv"
	"io"
	"iter"
	"math"
	"strconv"
	"strings"
)

// CSVRow collects a row's cells together with the names of their columns.
type CSVRow struct{ names, cells []string }

func (r *CSVRow) add(name, cell string) {
	r.names = append(r.names, name)
	r.cells = append(r.cells, cell)
}

// Text adds a cell of text. It puts an apostrophe before anything that a spreadsheet would take for a formula. It does
// so after a semicolon too, where spreadsheets in many locales start a new cell.
func (r *CSVRow) Text(name, text string) {
	parts := strings.Split(Printable(text), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(strings.TrimSpace(part), `" `), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	r.add(name, strings.Join(parts, ";"))
}

// Integer adds a cell with a whole number.
func (r *CSVRow) Integer(name string, value int64) { r.add(name, strconv.FormatInt(value, 10)) }

// Flag adds a cell with true or false.
func (r *CSVRow) Flag(name string, value bool) { r.add(name, strconv.FormatBool(value)) }

// Number adds a cell with a figure. The cell is empty if the figure was not measured.
func (r *CSVRow) Number(name string, value float64) {
	cell := ""
	if known(value) && value != 0 {
		cell = strconv.FormatFloat(math.Round(value*1e6)/1e6, 'f', -1, 64)
	}
	r.add(name, cell)
}

// WriteCSV writes the names of the first row's columns, and then each row.
func WriteCSV(w io.Writer, rows iter.Seq[CSVRow]) error {
	out := csv.NewWriter(w)
	hasHeader := false
	for row := range rows {
		if !hasHeader {
			hasHeader = true
			if err := out.Write(row.names); err != nil {
				return err
			}
		}
		if err := out.Write(row.cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
