package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aclements/go-moremath/stats"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// These names in the working directory are fresh for each measurement.
const (
	outputName = "out"
	TmpName    = "tmp" // an empty directory
	ResultName = "result.json"
)

// Contestant is one command to time, and its measurements so far.
type Contestant struct {
	Name     string
	Command  string
	Input    Dataset
	Check    func() error // of the output, unless the command makes its own
	Peer     *Peer        // what must be installed
	Launch   launcher     // if the command is only a description
	Cache    cacheState
	Reset    func() error // instead of the lab's own care of the cache, for files that only a host sees
	External bool         // a measurement counts only if the command read its input and its runs from the disk
	AtMost   int          // rounds, for one that is very slow
	Touch    int64        // bytes of free memory to touch before each measurement, if it needs more than is usual

	Measurements []Measurement
	retired      bool
}

// OnSmallPages returns a twin of a contestant that has not yet run.
func (c *Contestant) OnSmallPages() *Contestant {
	twin := *c
	twin.Name = c.Name + ", small pages"
	twin.Cache = smallPages
	return &twin
}

type launcher func(context.Context) (Measurement, error)

// Measurement is one measurement.
type Measurement struct {
	Seconds    float64
	cpuSeconds float64
	peakRSS    int64
	diskRead   int64
	Counts     Counts           // if the job was counted
	Trial      resultfile.Trial // the median one, if the command wrote a result file
}

// add takes in what a process that has ended used.
func (r *Measurement) add(p *process) {
	peak, read := p.usage()
	r.peakRSS = max(r.peakRSS, peak)
	r.diskRead += read
	r.cpuSeconds += p.cpuSeconds()
}

// minDiskReads is how many times its input an external sort must read from the disk.
const minDiskReads = 1.8

// Race runs the contestants, and adds their figures to the sheet.
func (l *Lab) Race(s *Sheet, field ...*Contestant) error {
	if err := l.RunRounds(s, field); err != nil {
		return err
	}
	s.addRace(field)
	return nil
}

// RunRounds runs the contestants in turn, round after round. One that fails retires, and leaves a gap on the sheet.
func (l *Lab) RunRounds(s *Sheet, field []*Contestant) error {
	for _, c := range field {
		c.retired = c.Peer != nil && !l.FindPeer(s, c.Peer)
	}
	order := slices.Clone(field)
	for round := range l.Rounds {
		for _, c := range order {
			if c.retired || c.AtMost > 0 && round >= c.AtMost {
				continue
			}
			if err := l.Prepare(c); err != nil {
				return err
			}
			r, err := l.RunOnce(c)
			if l.Ctx.Err() != nil {
				return l.Ctx.Err()
			}
			c.record(s, round+1, r, err)
		}
		slices.Reverse(order) // so that drift and neighbours favour nobody
	}
	return nil
}

func (c *Contestant) record(s *Sheet, round int, r Measurement, err error) {
	switch reads := float64(r.diskRead) / float64(c.Input.Bytes); {
	case err != nil:
		c.Measurements = nil
		c.retired = true
		fmt.Fprintln(os.Stderr, err)
		s.Gap("%s failed in round %d, or its output was wrong.", c.Name, round)
	case c.External && reads < minDiskReads:
		s.Gap("Round %d of %s does not count: it read only %.2f x its input from the disk.", round, c.Name, reads)
	default:
		c.Measurements = append(c.Measurements, r)
		fmt.Fprintf(os.Stderr, "round %d  %8.2f s  %8.2f s of CPU  %s\n", round, r.Seconds, r.cpuSeconds, c.Name)
	}
}

// Prepare puts the machine in the state in which every measurement starts.
func (l *Lab) Prepare(c *Contestant) error {
	err := errors.Join(l.Clear(outputName+" "+TmpName+" "+ResultName), os.Mkdir(l.Path(TmpName), 0o777))
	if err == nil && c.Reset != nil {
		err = c.Reset()
	}
	if err != nil {
		return err
	}
	if err := l.quiesce(); err != nil {
		return err
	}
	if c.Reset != nil {
		return errors.Join(l.prime(c.Touch), forgetPeak())
	}
	if err := l.setCache(c.Input.Name, c.Cache); err != nil {
		return err
	}
	fresh := min(c.Input.Bytes*5/2, l.Size(2500*mb)) // an output and a copy in memory, with room to spare
	if c.Cache == Cold {
		fresh = l.Size(500 * mb)
	}
	return errors.Join(l.prime(max(fresh, c.Touch)), forgetPeak())
}

func (l *Lab) RunOnce(c *Contestant) (r Measurement, err error) {
	ctx, cancel := context.WithTimeout(l.Ctx, 5*time.Minute+time.Duration(c.Input.Bytes/gb)*time.Minute)
	defer cancel()
	if c.Launch != nil {
		r, err = c.Launch(ctx)
	} else {
		r, err = Timed(l.Command(ctx, c.Command))
	}
	if err != nil {
		return r, errors.Join(err, ctx.Err())
	}
	if r.peakRSS <= meter.Process().PeakRSS+mb {
		r.peakRSS = 0 // hidden below this process's own
	}
	if strings.Contains(c.Command, ResultName) {
		file, err := resultfile.Read(l.Path(ResultName), nil)
		if err != nil {
			return r, err
		}
		slices.SortFunc(file.Trials, func(a, b resultfile.Trial) int { return cmp.Compare(a.Seconds, b.Seconds) })
		r.Trial = file.Trials[len(file.Trials)/2]
	}
	if t := r.Trial; !t.Settings.IsDsort() { // the benchmark around another sorter does not count
		w := t.Workers[0]
		r = Measurement{
			Seconds: t.Seconds, cpuSeconds: w.CPUSeconds, peakRSS: w.PeakRSS, diskRead: w.DiskReadBytes, Trial: t,
		}
	}
	if c.Check == nil {
		return r, nil
	}
	return r, c.Check()
}

func Timed(p *process) (r Measurement, err error) {
	start := time.Now()
	if err := p.Run(); err != nil {
		return r, p.Explain(err)
	}
	r.Seconds = time.Since(start).Seconds()
	r.add(p)
	return r, nil
}

// Figures is a series of measurements. Without any, all that follows from it is NaN.
type Figures []float64

func (f Figures) Median() float64 { return stats.Sample{Xs: f}.Quantile(0.5) }

func (f Figures) Most() float64 {
	_, most := stats.Bounds(f)
	return most
}

func (f Figures) Span() string {
	if len(f) < 2 {
		return ""
	}
	return doc.Number(slices.Min(f)) + " - " + doc.Number(slices.Max(f))
}

func (c *Contestant) Each(figure func(Measurement) float64) (f Figures) {
	for _, r := range c.Measurements {
		f = append(f, figure(r))
	}
	return f
}

func (c *Contestant) Times() Figures { return c.Each(func(r Measurement) float64 { return r.Seconds }) }

func (c *Contestant) CPUTimes() Figures {
	return c.Each(func(r Measurement) float64 { return r.cpuSeconds })
}

func (c *Contestant) CPUSeconds() float64 { return c.CPUTimes().Median() }

// Over returns c's median time as a multiple of other's.
func (c *Contestant) Over(other *Contestant) float64 {
	return c.Times().Median() / other.Times().Median()
}

// PeakMB returns the highest peak RSS of any measurement.
func (c *Contestant) PeakMB() float64 {
	if peak := c.Each(func(r Measurement) float64 { return float64(r.peakRSS) / mb }).Most(); peak > 0 {
		return peak
	}
	return math.NaN()
}
