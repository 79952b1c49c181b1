package main

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// tracedThreads is where the spread of the work is counted, whatever the cores.
const tracedThreads = 64

// threadCounts doubles up to the cores, and has some fixed counts that may be far beyond them.
func threadCounts(cores int) []int {
	counts := []int{2, 16, tracedThreads, 256, cores}
	for n := 1; n < cores; n *= 2 {
		counts = append(counts, n)
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// threadedWork is a job that can run on any number of threads.
type threadedWork struct {
	name   string
	memory int64 // of each process
	// on returns its contestant. The flags may have {n} for the number of the process.
	on func(threads int, flags string) *contestant
}

func (l *lab) threadedWorks(in dataset, cores int) []threadedWork {
	memory := max(4*gb, 2*in.bytes)
	flagsFor := func(threads int, flags string) string {
		return fmt.Sprintf("--memory %dMB --threads %d %s", memory/mb, threads, flags)
	}
	// Goroutines of the network are beside --threads, so the runtime is held to that many cores too.
	environment := func(threads int) string { return fmt.Sprint("GOMAXPROCS=", min(threads, cores)) }
	works := []threadedWork{{"sort", memory, func(threads int, flags string) *contestant {
		flags = flagsFor(threads, strings.ReplaceAll(flags, "{n}", "0"))
		return l.sorter(fmt.Sprintf("sort, %d", threads), in, nil,
			fmt.Sprintf("%s dsort sort --no-sync %s -o out %s", environment(threads), in.name, flags))
	}}}
	for _, transport := range cli.Transports {
		works = append(works, threadedWork{string(transport), memory, func(threads int, flags string) *contestant {
			return job{
				lab: l, input: in, flags: "--no-sync --transport " + string(transport),
				environment: environment(threads),
				storage:     "-I " + in.name + "/{n} -O out/{n} " + flagsFor(threads, flags),
			}.contestant(fmt.Sprintf("%s, %d", transport, threads))
		}})
	}
	return works
}

func measureCores(l *lab, s *sheet) error {
	g, cores := generator{lab: l}, runtime.GOMAXPROCS(0)
	// A large host gets a job that lasts long enough to be timed.
	size := max(min(int64(cores/8), hostinfo.Describe().Memory/(16*gb)), 1) * gb
	in := g.shares("binary", gensort.Binary, 2, l.size(size/2))
	if g.err != nil {
		return g.err
	}
	works, counts := l.threadedWorks(in, cores), threadCounts(cores)
	s.intro = fmt.Sprintf("%s of binary records, warm, no fsync: `dsort sort`, and two workers on each transport, "+
		"each process with so many threads and %s.\n"+
		"This machine has %d cores, so **speed beyond %[3]d threads in all was not timed**: "+
		"those rows show only what more threads cost.\n"+
		"The spread of the work is counted in one execution trace of each job at %d threads. "+
		"A phase's serial share is the part of its work that was done\n"+
		"while no other goroutine of the process could run. A lock's is the time during which any waited for it. "+
		"Each link has its own socket and connection.",
		doc.Bytes(in.bytes), doc.Bytes(works[0].memory), cores, tracedThreads)
	var field []*contestant
	for _, w := range works {
		for _, threads := range counts {
			field = append(field, w.on(threads, ""))
		}
	}
	if err := l.runRounds(s, field); err != nil {
		return err
	}
	curve := newTable("Threads")
	rows := make([][]string, len(counts))
	for i, w := range works {
		curve.Columns = append(curve.Columns, doc.Column{Title: w.name + ", MB/s"}, doc.Column{Title: "CPU s"})
		own := field[i*len(counts):][:len(counts)]
		var cpu, peak float64
		for row, c := range own {
			rows[row] = append(rows[row], doc.Number(float64(in.bytes)/mb/c.times().median()), doc.Number(c.cpu()))
			cpu, peak = max(cpu, c.cpu()), max(peak, c.peakMB())
		}
		s.atMost("Most CPU time against 2 threads, "+w.name, cpu/own[slices.Index(counts, 2)].cpu(), 1.3, " x")
		s.atMost("Highest peak RSS, "+w.name, peak, float64(w.memory/mb), " MB")
		s.commands = append(s.commands, "# "+own[0].name+"\n"+own[0].command)
	}
	for row, threads := range counts {
		curve.Add("", append([]string{strconv.Itoa(threads)}, rows[row]...)...)
	}
	s.tables = append(s.tables, curve)
	return l.countSpread(s, works)
}

// countSpread traces the first process of each job.
func (l *lab) countSpread(s *sheet, works []threadedWork) error {
	table := newTable("Phase", "Work, s", "Serial, %", "Busiest goroutine, %", "Busiest lock, %", "Busiest link, %")
	var serial, largest float64
	for _, w := range works {
		c := w.on(tracedThreads, "--trace "+tmpName+"/trace{n}")
		if err := l.prepare(c); err != nil {
			return err
		}
		if _, err := l.runOnce(c); err != nil {
			return err
		}
		phases, err := readSpread(l.path(tmpName+"/trace0"), min(tracedThreads, runtime.GOMAXPROCS(0)))
		if err != nil {
			return err
		}
		for _, phase := range []resultfile.PhaseName{resultfile.Sort, resultfile.Merge} {
			p := phases[phase]
			if p == nil {
				return fmt.Errorf("the trace of %s has no %s phase", w.name, phase)
			}
			shares := p.shares()
			table.Add("", fmt.Sprintf("%s, %s", w.name, phase), doc.Number(p.work.Seconds()), doc.Number(shares.serial),
				doc.Number(shares.goroutine), doc.Number(shares.lock), doc.Number(shares.link))
			serial, largest = max(serial, shares.serial), max(largest, shares.goroutine, shares.lock, shares.link)
		}
	}
	s.tables = append(s.tables, table)
	s.atMost("Largest serial share of a phase", serial, 2, "%")
	s.atMost("Largest share of one goroutine, lock or link", largest, 12.5, "%")
	return nil
}
