package sheet

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Grid has a row for each host.
type Grid struct {
	Title, Note   string
	Rows, Columns []string
	// Cells has the cells that were measured, by row and column.
	Cells map[[2]int]Cell
	// IsMatrix says that the columns are hosts too. IsNeutral says that a low share is no fault.
	IsMatrix, IsNeutral bool
}

// Cell is a figure, with its share of what is usual.
type Cell struct {
	Text  string
	Share float64
}

// Grids returns those of the grids for which a file has the measurements.
func Grids(f *resultfile.File) []Grid {
	c := hardware.Probed(f.FirstProbe())
	grids := []Grid{pathGrid(c), diskGrid(c), trialGrid(f, c), timelineGrid(f, c)}
	return calc.Filter(grids, func(g Grid) bool { return len(g.Cells) > 1 })
}

// newGrid also returns the row of each host's name.
func newGrid(c *hardware.Cluster, title, note string) (Grid, map[string]int) {
	g := Grid{Title: title, Note: note, Rows: hardware.NamesOf(c.Nodes...), Cells: map[[2]int]Cell{}}
	slices.SortFunc(g.Rows, hostlist.Compare)
	rowOf := map[string]int{}
	for row, name := range g.Rows {
		rowOf[name] = row
	}
	return g, rowOf
}

// set fills a cell, unless it has a lower share already.
func (g Grid) set(row, column int, cell Cell) {
	if old, isSet := g.Cells[[2]int{row, column}]; !isSet || cell.Share < old.Share {
		g.Cells[[2]int{row, column}] = cell
	}
}

func pathGrid(c *hardware.Cluster) Grid {
	g, rowOf := newGrid(c, "Paths, in MB/s", "From the row's host to the column's.")
	g.Columns = g.Rows
	g.IsMatrix = true
	network := c.Network(nil)
	for _, p := range network.Paths {
		rate := network.Shown(p)
		g.set(rowOf[network.Nodes[p.From].Name], rowOf[network.Nodes[p.To].Name],
			Cell{cmp.Or(doc.MB(rate), "0"), calc.Ratio(rate, network.Usual)})
	}
	return g
}

func diskGrid(c *hardware.Cluster) Grid {
	g, rowOf := newGrid(c, "Disks against their peers, in MB/s",
		"A disk's peers have its directory on the other hosts.")
	columnOf := map[string]int{}
	for _, s := range c.Standings(nil) {
		path := s.Drive.Path
		if _, isKnown := columnOf[path]; !isKnown {
			const width = 14
			columnOf[path] = len(g.Columns)
			name := doc.Printable(doc.ShortenStart(path, width))
			g.Columns = append(g.Columns, name+"\nread", name+"\nwrite")
		}
		for i, rank := range []hardware.Rank{s.Read, s.Write} {
			g.set(rowOf[s.Node.Name], columnOf[path]+i, Cell{doc.MB(rank.Rate), rank.Share()})
		}
	}
	return g
}

// trialGrid follows each host's slowest disk through the trials, and its disks and link to the closing probe.
func trialGrid(f *resultfile.File, first *hardware.Cluster) Grid {
	const mostColumns = 10
	g, rowOf := newGrid(first, "Hosts over time",
		"In each trial, the pace of a host's slowest disk against its peers and its own start. "+
			"After the trials, the host's rates against those of the first probe.")
	if f.Surveyed().After == nil {
		return g
	}
	set := func(n *hardware.Node, share float64) {
		if row, isKnown := rowOf[n.Name]; isKnown && share > 0 {
			g.set(row, len(g.Columns)-1, Cell{doc.Percent(share), share})
		}
	}
	trials := make([]*resultfile.Trial, len(f.Trials))
	for i := range trials {
		trials[i] = &f.Trials[i]
	}
	each := max((len(trials)+mostColumns-1)/mostColumns, 1)
	for i, paces := range hardware.Paces(trials) {
		if last := min(i+each, len(trials)); i%each == 0 && last == i+1 {
			g.Columns = append(g.Columns, fmt.Sprint("trial\n", i+1))
		} else if i%each == 0 {
			g.Columns = append(g.Columns, fmt.Sprintf("trials\n%d-%d", i+1, last))
		}
		for _, p := range paces {
			set(p.Node, p.Share())
		}
	}
	before := map[string]resultfile.Limits{}
	for _, n := range first.Nodes {
		before[n.Name] = n.Limits
	}
	after := hardware.Probed(f.Surveyed().After)
	for _, m := range hardware.Measures {
		if slices.Contains([]string{"disk_read", "disk_write", "tcp", "tcp_send"}, m.Name) {
			g.Columns = append(g.Columns, "after:\n"+m.Title(" "))
			for _, n := range after.Nodes {
				set(n, calc.Ratio(m.Of(n.Limits), m.Of(before[n.Name])))
			}
		}
	}
	return g
}

// timelineGrid shows when each host's disks worked during the only trial.
func timelineGrid(f *resultfile.File, first *hardware.Cluster) Grid {
	const mostColumns = 24
	g, rowOf := newGrid(first, "Each host's disks during the sort", "Darker is more bytes, read and written.")
	g.IsNeutral = true
	if len(f.Trials) != 1 || len(g.Rows) < 2 {
		return g
	}
	t := &f.Trials[0]
	timelineOf := func(w resultfile.Worker) *resultfile.Timeline { return cmp.Or(w.Timeline, &resultfile.Timeline{}) }
	steps := int(calc.Max(t.Workers, func(w resultfile.Worker) float64 {
		return float64(max(len(timelineOf(w).DiskRead), len(timelineOf(w).DiskWritten)))
	}))
	each := max((steps+mostColumns-1)/mostColumns, 1)
	for step := 0; step < steps; step += each {
		g.Columns = append(g.Columns, doc.Duration(float64(step)*t.Step))
	}
	amounts := map[[2]int]float64{}
	var most float64
	for _, w := range t.Workers {
		row, isKnown := rowOf[w.Host.Label()]
		for step := 0; step < steps && isKnown; step++ {
			at := [2]int{row, step / each}
			amounts[at] += float64(timelineOf(w).DiskRead.At(step) + timelineOf(w).DiskWritten.At(step))
			most = max(most, amounts[at])
		}
	}
	for at, amount := range amounts {
		g.Cells[at] = Cell{Share: calc.Ratio(amount, most)}
	}
	return g
}

// Binned returns a matrix with at most so many rows and columns. A cell has the lowest share of those it stands for.
func (g Grid) Binned(most int) Grid {
	each := (len(g.Rows) + most - 1) / most
	if each <= 1 {
		return g
	}
	binned := Grid{Title: g.Title, Cells: map[[2]int]Cell{}, IsMatrix: true}
	binned.Note = fmt.Sprintf("%s A row or a column stands for %d hosts, and a cell for their slowest path.", g.Note,
		each)
	for names := range slices.Chunk(g.Rows, each) {
		binned.Rows = append(binned.Rows, names[0])
	}
	binned.Columns = binned.Rows
	for at, cell := range g.Cells {
		binned.set(at[0]/each, at[1]/each, cell)
	}
	return binned
}

// Tables returns the grids that have figures, for a terminal. A large grid gets only its rows with the lowest shares.
func Tables(f *resultfile.File) (d doc.Doc) {
	const mostRows, worstRows = 16, 8
	for _, g := range Grids(f) {
		if g.IsNeutral || g.IsMatrix && len(g.Rows) > mostRows {
			continue
		}
		table := doc.Table{Columns: []doc.Column{{Title: "Host", Left: true}}, Note: g.Note}
		for _, title := range g.Columns {
			table.Columns = append(table.Columns, doc.Column{Title: title})
		}
		lowest := slices.Repeat([]float64{math.Inf(1)}, len(g.Rows))
		for at, cell := range g.Cells {
			lowest[at[0]] = min(lowest[at[0]], cell.Share)
		}
		rows := make([]int, len(g.Rows))
		for row := range rows {
			rows[row] = row
		}
		if len(rows) > mostRows {
			slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(lowest[a], lowest[b]) })
			rows = rows[:worstRows]
			table.Note += fmt.Sprintf(" These are the worst %d of %d hosts; the web page has all.", worstRows,
				len(g.Rows))
		}
		for _, row := range rows {
			cells := []string{g.Rows[row]}
			for column := range g.Columns {
				cells = append(cells, g.Cells[[2]int{row, column}].Text)
			}
			table.Add("", cells...)
		}
		d = append(d, doc.Heading{Title: g.Title}, table)
	}
	return d
}
