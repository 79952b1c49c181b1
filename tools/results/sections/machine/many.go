package machine

import (
	"fmt"
	"math"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/tools/results/harness"
)

const (
	fewWorkers = 4
	// tinyShare is enough input for a worker to have some records for every peer, so that all connections are made.
	tinyShare int64 = 640 * gensort.RecordSize
)

// jobAndStartUp is a job, and the same job on so little input that its CPU time is that of starting and ending.
type jobAndStartUp struct{ whole, tiny *harness.Contestant }

func crossedGB(c *harness.Contestant) float64 {
	return c.Each(func(r harness.Measurement) float64 { return float64(r.Trial.Shuffle.Bytes) / gb }).Median()
}

// cpuPerCrossedGB leaves start-up out. It is NaN if noise hides what the input costs.
func (j jobAndStartUp) cpuPerCrossedGB() float64 {
	seconds := j.whole.CPUSeconds() - j.tiny.CPUSeconds()
	if seconds <= 0 {
		return math.NaN()
	}
	return seconds / (crossedGB(j.whole) - crossedGB(j.tiny))
}

func measureMany(l *harness.Lab, s *harness.Sheet) error {
	manyWorkers := 64
	if l.Scale < 0.1 {
		manyWorkers = 8 // a quick trial would otherwise spend minutes on start-up
	}
	share := max(l.Size(50*mb), 2*tinyShare)
	g := harness.Generator{Lab: l}
	whole, tiny := map[int]harness.Dataset{}, map[int]harness.Dataset{}
	for _, workers := range []int{fewWorkers, manyWorkers} {
		whole[workers] = g.Shares(fmt.Sprint("binary-", workers), gensort.Binary, workers, share)
		tiny[workers] = g.Shares(fmt.Sprint("tiny-", workers), gensort.Binary, workers, tinyShare)
	}
	if g.Err != nil {
		return g.Err
	}
	s.Intro = fmt.Sprintf("The CPU time of all processes for a GB that crosses, with %d workers against %d, "+
		"over loopback, warm, no fsync. Every worker has %s of\nbinary records, so both jobs keep the same share "+
		"in memory. Start-up is taken off: it is the CPU time of the same job with %s a worker.",
		manyWorkers, fewWorkers, doc.Bytes(share), doc.Bytes(tinyShare))

	type pair struct {
		name      string
		few, many jobAndStartUp
	}
	var pairs []pair
	var field []*harness.Contestant
	for _, memory := range []string{"64MB", "256MB"} {
		for _, transport := range netshuffle.AllTransports() {
			name := strings.ToUpper(string(transport)) + ", " + memory
			enter := func(in harness.Dataset) *harness.Contestant {
				c := harness.Job{
					Lab: l, Input: in, Flags: "--no-sync --worker-timeout 1m --transport " + string(transport),
					Storage: fmt.Sprintf("--memory %s -I %s/{n} -O out/{n}", memory, in.Name),
				}.Contestant(name + ", " + in.Name)
				field = append(field, c)
				return c
			}
			on := func(workers int) jobAndStartUp { return jobAndStartUp{enter(whole[workers]), enter(tiny[workers])} }
			pairs = append(pairs, pair{name, on(fewWorkers), on(manyWorkers)})
		}
	}
	if err := l.RunRounds(s, field); err != nil {
		return err
	}
	table := harness.NewTable("Job", "Workers", "Runs", "Median, s", "CPU s", "Range", "Start-up, CPU s", "Range",
		"GB that cross", "CPU s per GB")
	for _, p := range pairs {
		for _, j := range []jobAndStartUp{p.few, p.many} {
			table.Add("", p.name, fmt.Sprint(j.whole.Input.Shares), fmt.Sprint(len(j.whole.Measurements)),
				doc.Number(j.whole.Times().Median()), doc.Number(j.whole.CPUSeconds()), j.whole.CPUTimes().Span(),
				doc.Number(j.tiny.CPUSeconds()), j.tiny.CPUTimes().Span(),
				doc.Number(crossedGB(j.whole)), doc.Number(j.cpuPerCrossedGB()))
		}
		s.AtMost(fmt.Sprintf("CPU time per GB with %d workers against %d, %s", manyWorkers, fewWorkers, p.name),
			p.many.cpuPerCrossedGB()/p.few.cpuPerCrossedGB(), 1.5, " x")
	}
	s.Tables = doc.Doc{table}
	s.Commands = append(s.Commands, "# "+field[0].Name+"\n"+field[0].Command)
	return nil
}
