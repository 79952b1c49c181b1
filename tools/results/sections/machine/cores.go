package machine

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/tools/results/harness"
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
	on func(threads int, flags string) *harness.Contestant
}

func threadedWorks(l *harness.Lab, in harness.Dataset, cores int) []threadedWork {
	memory := max(4*gb, 2*in.Bytes)
	flagsFor := func(threads int, flags string) string {
		return fmt.Sprintf("--memory %dMB --threads %d %s", memory/mb, threads, flags)
	}
	// Goroutines of the network are beside --threads, so the runtime is held to that many cores too.
	environment := func(threads int) string { return fmt.Sprint("GOMAXPROCS=", min(threads, cores)) }
	works := []threadedWork{{"sort", memory, func(threads int, flags string) *harness.Contestant {
		flags = flagsFor(threads, strings.ReplaceAll(flags, "{n}", "0"))
		return l.Sorter(fmt.Sprintf("sort, %d", threads), in, nil,
			fmt.Sprintf("%s dsort sort --no-sync %s -o out %s", environment(threads), in.Name, flags))
	}}}
	for _, transport := range netshuffle.AllTransports() {
		works = append(works, threadedWork{string(transport), memory,
			func(threads int, flags string) *harness.Contestant {
				return harness.Job{
					Lab: l, Input: in, Flags: "--no-sync --transport " + string(transport),
					Environment: environment(threads),
					Storage:     "-I " + in.Name + "/{n} -O out/{n} " + flagsFor(threads, flags),
				}.Contestant(fmt.Sprintf("%s, %d", transport, threads))
			}})
	}
	return works
}

func measureCores(l *harness.Lab, s *harness.Sheet) error {
	g, cores := harness.Generator{Lab: l}, runtime.GOMAXPROCS(0)
	// A large host gets a job that lasts long enough to be timed.
	size := max(min(int64(cores/8), hostinfo.Describe().Memory/(16*gb)), 1) * gb
	in := g.Shares("binary", gensort.Binary, 2, l.Size(size/2))
	if g.Err != nil {
		return g.Err
	}
	works, counts := threadedWorks(l, in, cores), threadCounts(cores)
	s.Intro = fmt.Sprintf("%s of binary records, warm, no fsync: `dsort sort`, and two workers on each transport, "+
		"each process with so many threads and %s.\n"+
		"This machine has %d cores, so **speed beyond %[3]d threads in all was not timed**: "+
		"those rows show only what more threads cost.\n"+
		"The spread of the work is counted in one execution trace of each job at %d threads. "+
		"A phase's serial share is the part of its work that was done\n"+
		"while no other goroutine of the process could run. A lock's is the time during which any waited for it. "+
		"Each link has its own socket and connection.",
		doc.Bytes(in.Bytes), doc.Bytes(works[0].memory), cores, tracedThreads)
	var field []*harness.Contestant
	for _, w := range works {
		for _, threads := range counts {
			field = append(field, w.on(threads, ""))
		}
	}
	if err := l.RunRounds(s, field); err != nil {
		return err
	}
	curve := harness.NewTable("Threads")
	rows := make([][]string, len(counts))
	for i, w := range works {
		curve.Columns = append(curve.Columns, doc.Column{Title: w.name + ", MB/s"}, doc.Column{Title: "CPU s"})
		own := field[i*len(counts):][:len(counts)]
		var cpu, peak float64
		for row, c := range own {
			rows[row] = append(rows[row], doc.Number(float64(in.Bytes)/mb/c.Times().Median()),
				doc.Number(c.CPUSeconds()))
			cpu = max(cpu, c.CPUSeconds())
			peak = max(peak, c.PeakMB())
		}
		s.AtMost("Most CPU time against 2 threads, "+w.name, cpu/own[slices.Index(counts, 2)].CPUSeconds(), 1.3, " x")
		s.AtMost("Highest peak RSS, "+w.name, peak, float64(w.memory/mb), " MB")
		s.Commands = append(s.Commands, "# "+own[0].Name+"\n"+own[0].Command)
	}
	for row, threads := range counts {
		curve.Add("", append([]string{strconv.Itoa(threads)}, rows[row]...)...)
	}
	s.Tables = append(s.Tables, curve)
	return countSpread(l, s, works)
}

// countSpread traces the first process of each job.
func countSpread(l *harness.Lab, s *harness.Sheet, works []threadedWork) error {
	table := harness.NewTable("Phase", "Work, s", "Serial, %", "Busiest goroutine, %", "Busiest lock, %",
		"Busiest link, %")
	var serial, largest float64
	for _, w := range works {
		c := w.on(tracedThreads, "--trace "+harness.TmpName+"/trace{n}")
		if err := l.Prepare(c); err != nil {
			return err
		}
		if _, err := l.RunOnce(c); err != nil {
			return err
		}
		phases, err := readSpread(l.Path(harness.TmpName+"/trace0"), min(tracedThreads, runtime.GOMAXPROCS(0)))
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
			serial = max(serial, shares.serial)
			largest = max(largest, shares.goroutine, shares.lock, shares.link)
		}
	}
	s.Tables = append(s.Tables, table)
	s.AtMost("Largest serial share of a phase", serial, 2, "%")
	s.AtMost("Largest share of one goroutine, lock or link", largest, 12.5, "%")
	return nil
}
