package machine

import (
	"fmt"
	"math"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/forecast"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
)

// The sections that measure one process.

func measureMemory(l *harness.Lab, s *harness.Sheet) error {
	g := harness.Generator{Lab: l}
	binary := g.File("binary", gensort.Binary, l.Size(gb))
	ascii := g.File("ascii", gensort.ASCII, l.Size(gb))
	if g.Err != nil {
		return g.Err
	}
	ours := l.WarmSort("dsort", binary)
	oursSmall := ours.OnSmallPages()
	oursASCII := l.WarmSort("dsort, ASCII", ascii)
	cp := l.CP(binary)
	cpSmall := cp.OnSmallPages()
	records := harness.Rival("IPS4o on records", binary, harness.Warm, ips4o, ips4oSort("records"))
	index := harness.Rival("IPS4o on an index", binary, harness.Warm, ips4o, ips4oSort("index"))
	duck := harness.Rival("DuckDB, ASCII", ascii, harness.Warm, duckDB, `"$SORTERS/duckdb.sh"`)
	gnu := harness.Rival("GNU sort, ASCII", ascii, harness.Warm, harness.Coreutils, `"$SORTERS/gnu-sort.sh"`)
	duck.AtMost = 3
	gnu.AtMost = 3
	err := l.Race(s, cp, ours, index, records, cpSmall, oursSmall, oursASCII, duck, gnu)
	s.Show(ours, cp, index, records)
	s.Show(oursSmall, cpSmall)
	s.Show(oursASCII, duck, gnu)
	s.AtMost("Time against `cp`", ours.Over(cp), 1.25, " x")
	s.AtMost("Time against `cp`, on small pages", oursSmall.Over(cpSmall), 1.25, " x")
	s.AtLeast("Speed against IPS4o on records", records.Over(ours), 2.5, " x")
	s.AtLeast("Speed against IPS4o on an index", index.Over(ours), 2.5, " x")
	s.AtLeast("Speed against DuckDB", duck.Over(oursASCII), 9, " x")
	s.AtLeast("Speed against GNU sort", gnu.Over(oursASCII), 14, " x")
	return err
}

func measureShapes(l *harness.Lab, s *harness.Sheet) error {
	g, size := harness.Generator{Lab: l}, l.Size(gb)
	uniform := g.File("uniform", gensort.Binary, size)
	sorted := g.Sorted("sorted", uniform)
	inputs := []harness.Dataset{
		uniform, g.File("ascii", gensort.ASCII, size),
		g.File("skew", gensort.Skew, size), g.File("ascii-skew", gensort.ASCIISkew, size),
		sorted, g.Rewritten("reversed", sorted, harness.ReverseRecords),
		g.Rewritten("all-equal", uniform, harness.EqualKeys),
	}
	if g.Err != nil {
		return g.Err
	}
	var field []*harness.Contestant
	for _, in := range inputs {
		field = append(field, l.WarmSort(in.Name, in))
	}
	field[len(field)-1].Check = func() error { return l.Do("cmp all-equal out") } // the sort is stable
	err := l.Race(s, field...)
	s.Show(field...)
	for _, c := range field[1:] {
		s.AtMost("Time on "+c.Name+" keys against uniform", c.Over(field[0]), 1.25, " x")
	}
	return err
}

func measureExternal(l *harness.Lab, s *harness.Sheet) error {
	const limit = 400 * mb
	g := harness.Generator{Lab: l}
	in := g.File("ascii", gensort.ASCII, l.Size(4*gb))
	if g.Err != nil {
		return g.Err
	}
	memory := l.Memory(limit)
	const direct = " bs=8M iflag=direct oflag=direct"
	dd := l.Copier("dd, one direct copy", in, harness.Cold, "dd if=ascii of=out"+direct+" conv=fsync")
	twice := l.Copier("dd, through a scratch file", in, harness.Cold,
		"dd if=ascii of=tmp/runs"+direct+" && dd if=tmp/runs of=out"+direct+" conv=fsync && rm tmp/runs")
	// DuckDB cannot work in less, even in a trial.
	duck := harness.Rival("DuckDB", in, harness.Cold, duckDB, fmt.Sprintf(`"$SORTERS/duckdb.sh" %dMB`, limit/mb))
	duck.Touch = 3 * in.Bytes // its input, what it spills and its output all pass the page cache
	ours := l.ColdSort(in, memory)
	ours.Name = "dsort"
	err := l.Race(s, dd, twice, ours, duck)
	s.Show(ours, dd, twice, duck)
	s.AtMost("Time against two `dd` copies", ours.Over(dd)/2, 1.15, " x")
	s.AtLeast("Speed against DuckDB", duck.Over(ours), 2, " x")
	s.AtMost("Peak RSS", ours.PeakMB(), float64(memory/mb*11)/10, " MB")
	return err
}

// tenfold returns cold sorts of an input, and of one ten times its size.
func tenfold(l *harness.Lab, size, smallMemory, largeMemory int64) (small, large *harness.Contestant, err error) {
	g := harness.Generator{Lab: l}
	small = l.ColdSort(g.File("small", gensort.Binary, l.Size(size)), smallMemory)
	large = l.ColdSort(g.File("large", gensort.Binary, 10*l.Size(size)), largeMemory)
	return small, large, g.Err
}

func measureScaling(l *harness.Lab, s *harness.Sheet) error {
	memory := l.Memory(100 * mb)
	small, large, err := tenfold(l, 800*mb, memory, 10*memory)
	if err != nil {
		return err
	}
	s.Intro = fmt.Sprintf("Binary records in %s of memory, and ten times as many in %s, cold, with fsync.",
		doc.Bytes(memory), doc.Bytes(10*memory))
	err = l.Race(s, small, large)
	s.AtMost("Time of ten times the data", large.Over(small), 11, " x")
	return err
}

func measurePlan(l *harness.Lab, s *harness.Sheet) error {
	memory := l.Memory(200 * mb)
	small, large, err := tenfold(l, gb, memory, memory)
	if err != nil {
		return err
	}
	s.Intro = "Binary records in " + doc.Bytes(memory) + " of memory, cold, with fsync."
	large.AtMost = 3
	if err := l.Race(s, small, large); err != nil {
		return err
	}
	var measured resultfile.File
	for _, r := range small.Measurements {
		measured.Trials = append(measured.Trials, r.Trial)
	}
	estimate, err := forecast.From(measured, forecast.Target{Bytes: large.Input.Bytes})
	if err != nil {
		return fmt.Errorf("cannot plan from the small sort: %w", err)
	}
	actual := large.Each(func(r harness.Measurement) float64 { return r.Trial.Seconds }).Median()
	s.Intro += fmt.Sprintf(" From the small sort, `dsort plan` estimates %s s for the large one, "+
		"which took %s s on the job's own clock.",
		doc.Number(estimate.Seconds), doc.Number(actual))
	s.AtMost("Error of the estimate for ten times the data", 100*math.Abs(estimate.Seconds/actual-1), 20, "%")
	s.AtMost("Peak RSS with ten times the data", large.PeakMB()/small.PeakMB(), 1.1, " x")
	return nil
}

func measureTools(l *harness.Lab, s *harness.Sheet) error {
	g := harness.Generator{Lab: l}
	in := g.Sorted("sorted", g.File("binary", gensort.Binary, l.Size(gb)))
	if g.Err != nil {
		return g.Err
	}
	cp := l.CP(in)
	gen := &harness.Contestant{Name: "gen", Input: in,
		Command: fmt.Sprintf("dsort gen %d out", in.Records()), Check: l.SameRecords(in)}
	// Its flags make validate check itself.
	validate := &harness.Contestant{Name: "validate", Input: in, Check: func() error { return nil },
		Command: fmt.Sprintf("dsort validate --records %d --checksum %v sorted", in.Records(), in.Checksum)}
	err := l.Race(s, cp, gen, validate)
	s.Show(cp, gen, validate)
	s.AtMost("Time of `gen` against `cp`", gen.Over(cp), 1.2, " x")
	s.AtMost("Time of `validate` against `cp`", validate.Over(cp), 1.2, " x")
	return err
}
