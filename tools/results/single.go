package main

import (
	"fmt"
	"math"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// The sections that measure one process.

func (l *lab) warmSort(name string, in dataset) *contestant {
	return l.sorter(name, in, nil, "dsort sort --no-sync "+in.name+" -o out")
}

func (l *lab) coldSort(in dataset, memory int64) *contestant {
	c := l.sorter("dsort, "+doc.Bytes(in.bytes), in, nil,
		fmt.Sprintf("dsort sort --cold --memory %dMB --json %s %s -o out", memory/mb, resultName, in.name))
	c.cache, c.external = cold, true
	return c
}

func measureMemory(l *lab, s *sheet) error {
	g := generator{lab: l}
	binary, ascii := g.file("binary", gensort.Binary, l.size(gb)), g.file("ascii", gensort.ASCII, l.size(gb))
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(binary.bytes) + ", one process, warm, no fsync. " +
		"DuckDB and GNU sort work on lines, so they and dsort also sort ASCII records.\n" +
		"IPS4o is a library: [its driver](tools/ips4o/driver.cpp) " +
		"has it sort either the records themselves or, as dsort does, an index of keys.\n" +
		"A sort reads its input at random, so the size of the cached pages matters. " +
		"The last rows have the small ones that `cat` leaves,\n" +
		"which are all that ext4 has on older kernels."
	cp, ours, oursASCII := l.cp(binary), l.warmSort("dsort", binary), l.warmSort("dsort, ASCII", ascii)
	records := l.sorter("IPS4o on records", binary, ips4o, "ips4o records binary out")
	index := l.sorter("IPS4o on an index", binary, ips4o, "ips4o index binary out")
	duck := l.sorter("DuckDB, ASCII", ascii, duckDB, duckSort(ascii, "left(line, 10)"))
	gnu := l.sorter("GNU sort, ASCII", ascii, coreutils, gnuSort(" ascii -o out"))
	duck.atMost, gnu.atMost = 3, 3
	cpSmall, oursSmall := cp.onSmallPages(), ours.onSmallPages()
	old := l.sorter("dsort "+baselineCommit, binary, baseline, baselineProgram+" sort --no-sync binary -o out")
	oldSmall := old.onSmallPages()
	err := l.race(s, cp, ours, old, records, index, oursASCII, duck, gnu,
		cpSmall, oursSmall, oldSmall, index.onSmallPages())
	s.atMost("Time against "+baselineCommit, ours.over(old), 0.9, " x")
	s.atMost("Time against "+baselineCommit+", on small pages", oursSmall.over(oldSmall), 0.85, " x")
	s.atMost("Time against `cp`", ours.over(cp), 1.6, " x")
	s.atMost("Time against `cp`, on small pages", oursSmall.over(cpSmall), 1.6, " x")
	s.atMost("Time against `cp`, outer bound for both", max(ours.over(cp), oursSmall.over(cpSmall)), 2.5, " x")
	s.atLeast("Speed against IPS4o on records", records.over(ours), 2.5, " x")
	s.atLeast("Speed against IPS4o on an index", index.over(ours), 2.5, " x")
	s.atLeast("Speed against DuckDB", duck.over(oursASCII), 9, " x")
	s.atLeast("Speed against GNU sort", gnu.over(oursASCII), 14, " x")
	return err
}

func measureShapes(l *lab, s *sheet) error {
	g, size := generator{lab: l}, l.size(gb)
	uniform := g.file("uniform", gensort.Binary, size)
	sorted := g.sorted("sorted", uniform)
	inputs := []dataset{
		uniform, g.file("ascii", gensort.ASCII, size),
		g.file("skew", gensort.Skew, size), g.file("ascii-skew", gensort.ASCIISkew, size),
		sorted, g.rewritten("reversed", sorted, reverseRecords), g.rewritten("all-equal", uniform, equalKeys),
	}
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(size) + ", one process, warm, no fsync."
	var field []*contestant
	for _, in := range inputs {
		field = append(field, l.warmSort(in.name, in))
	}
	field[len(field)-1].check = func() error { return l.do("cmp all-equal out") } // the sort is stable
	err := l.race(s, field...)
	for _, c := range field[1:] {
		s.atMost("Time on "+c.name+" keys against uniform", c.over(field[0]), 1.25, " x")
	}
	return err
}

func measureExternal(l *lab, s *sheet) error {
	const limit = 400 * mb
	g := generator{lab: l}
	in := g.file("ascii", gensort.ASCII, l.size(4*gb))
	if g.err != nil {
		return g.err
	}
	memory := l.memory(limit)
	s.intro = fmt.Sprintf("%s of ASCII records in %s of memory, cold, with fsync. "+
		"An external sort copies its data twice, so two direct copies are its limit.\n"+
		"It must also remove its runs, which is slow where the file system discards freed blocks: "+
		"the copy through a scratch file pays that too.\n"+
		"DuckDB's memory limit does not cover the page cache, which may hold what it spills.",
		doc.Bytes(in.bytes), doc.Bytes(memory))
	const direct = " bs=8M iflag=direct oflag=direct"
	dd := l.copier("dd, one direct copy", in, cold, "dd if=ascii of=out"+direct+" conv=fsync")
	twice := l.copier("dd, through a scratch file", in, cold,
		"dd if=ascii of=tmp/runs"+direct+" && dd if=tmp/runs of=out"+direct+" conv=fsync && rm tmp/runs")
	// DuckDB cannot work in less, even in a trial. It spills less when the whole line is the key.
	setting := fmt.Sprintf("SET memory_limit='%dMB'", limit/mb)
	duck := l.sorter("DuckDB", in, duckDB, duckSort(in, "line", setting)+" && sync out")
	duck.cache = cold
	ours := l.coldSort(in, memory)
	err := l.race(s, dd, twice, ours, duck)
	s.atMost("Time against two `dd` copies", ours.over(dd)/2, 1.15, " x")
	s.atLeast("Speed against DuckDB", duck.over(ours), 2, " x")
	s.atMost("Peak RSS", ours.peakMB(), float64(memory/mb*11)/10, " MB")
	return err
}

// tenfold returns cold sorts in 200 MB of an input and of one ten times its size.
func (l *lab) tenfold(s *sheet, size int64) (small, large *contestant, err error) {
	g, memory := generator{lab: l}, l.memory(200*mb)
	small = l.coldSort(g.file("small", gensort.Binary, l.size(size)), memory)
	large = l.coldSort(g.file("large", gensort.Binary, 10*l.size(size)), memory)
	s.intro = "Binary records in " + doc.Bytes(memory) + " of memory, cold, with fsync."
	return small, large, g.err
}

func measureScaling(l *lab, s *sheet) error {
	small, large, err := l.tenfold(s, 1600*mb)
	if err != nil {
		return err
	}
	err = l.race(s, small, large)
	s.atMost("Time of ten times the data", large.over(small), 11.5, " x")
	s.atMost("Peak RSS with ten times the data", large.peakMB()/small.peakMB(), 1.1, " x")
	return err
}

func measurePlan(l *lab, s *sheet) error {
	small, large, err := l.tenfold(s, gb)
	if err != nil {
		return err
	}
	large.atMost = 3
	if err := l.race(s, small, large); err != nil {
		return err
	}
	var measured resultfile.File
	for _, r := range small.runs {
		measured.Trials = append(measured.Trials, r.trial)
	}
	estimate, err := analysis.Forecast(measured, analysis.Target{Bytes: large.input.bytes})
	if err != nil {
		return fmt.Errorf("cannot plan from the small sort: %w", err)
	}
	actual := large.each(func(r run) float64 { return r.trial.Seconds }).median()
	s.intro += fmt.Sprintf(" From the small sort, `dsort plan` estimates %s s for the large one, "+
		"which took %s s on the job's own clock.",
		doc.Number(estimate.Seconds), doc.Number(actual))
	s.atMost("Error of the estimate for ten times the data", 100*math.Abs(estimate.Seconds/actual-1), 20, "%")
	return nil
}

func measureTools(l *lab, s *sheet) error {
	g := generator{lab: l}
	in := g.sorted("sorted", g.file("binary", gensort.Binary, l.size(gb)))
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(in.bytes) + " of binary records, warm, no fsync."
	cp := l.cp(in)
	gen := &contestant{name: "gen", input: in,
		command: fmt.Sprintf("dsort gen %d out", in.records()), check: l.sameRecords(in)}
	// Its flags make validate check itself.
	validate := &contestant{name: "validate", input: in, check: func() error { return nil },
		command: fmt.Sprintf("dsort validate --records %d --checksum %v sorted", in.records(), in.checksum)}
	err := l.race(s, cp, gen, validate)
	s.atMost("Time of `gen` against `cp`", gen.over(cp), 1.2, " x")
	s.atMost("Time of `validate` against `cp`", validate.over(cp), 1.2, " x")
	return err
}
