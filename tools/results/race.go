package main

import (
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

// These names in the working directory are fresh for each run.
const (
	outputName = "out"
	tmpName    = "tmp" // an empty directory
	resultName = "result.json"
)

// contestant is one command to time, and its runs so far.
type contestant struct {
	name     string
	command  string
	input    dataset
	check    func() error // of the output, unless the command makes its own
	peer     *peer        // what must be installed
	launch   launcher     // if the command is only a description
	cache    cacheState
	reset    func() error // instead of the lab's own care of the cache, for files that only a host sees
	external bool         // a run counts only if it read its input and its runs from the disk
	atMost   int          // rounds, for one that is very slow

	runs    []run
	retired bool
}

// onSmallPages returns a twin of a contestant that has not yet run.
func (c *contestant) onSmallPages() *contestant {
	twin := *c
	twin.name, twin.cache = c.name+", small pages", smallPages
	return &twin
}

type launcher func(context.Context) (run, error)

// run is one measurement.
type run struct {
	seconds    float64
	cpuSeconds float64
	peakRSS    int64
	diskRead   int64
	trial      resultfile.Trial // if the command wrote a result file
}

// minDiskReads is how many times its input an external sort must read from the disk.
const minDiskReads = 1.8

// race runs the contestants, and adds their figures to the sheet.
func (l *lab) race(s *sheet, field ...*contestant) error {
	if err := l.runRounds(s, field); err != nil {
		return err
	}
	s.addRace(field)
	return nil
}

// runRounds runs the contestants in turn, round after round. One that fails retires, and leaves a gap on the sheet.
func (l *lab) runRounds(s *sheet, field []*contestant) error {
	for _, c := range field {
		c.retired = c.peer != nil && !l.findPeer(s, c.peer)
	}
	order := slices.Clone(field)
	for round := range l.rounds {
		for _, c := range order {
			if c.retired || c.atMost > 0 && round >= c.atMost {
				continue
			}
			if err := l.prepare(c); err != nil {
				return err
			}
			r, err := l.runOnce(c)
			if l.ctx.Err() != nil {
				return l.ctx.Err()
			}
			c.record(s, round+1, r, err)
		}
		slices.Reverse(order) // so that drift and neighbours favour nobody
	}
	return nil
}

func (c *contestant) record(s *sheet, round int, r run, err error) {
	switch reads := float64(r.diskRead) / float64(c.input.bytes); {
	case err != nil:
		c.runs, c.retired = nil, true
		fmt.Fprintln(os.Stderr, err)
		s.gap("%s failed in round %d, or its output was wrong.", c.name, round)
	case c.external && reads < minDiskReads:
		s.gap("Round %d of %s does not count: it read only %.2f x its input from the disk.", round, c.name, reads)
	default:
		c.runs = append(c.runs, r)
		fmt.Fprintf(os.Stderr, "round %d  %8.2f s  %s\n", round, r.seconds, c.name)
	}
}

// prepare puts the machine in the state in which every run starts.
func (l *lab) prepare(c *contestant) error {
	err := errors.Join(l.clear(outputName+" "+tmpName+" "+resultName), os.Mkdir(l.path(tmpName), 0o777))
	if err != nil {
		return err
	}
	if err := l.quiesce(); err != nil {
		return err
	}
	if c.reset != nil {
		return errors.Join(c.reset(), forgetPeak())
	}
	if err := l.setCache(c.input.name, c.cache); err != nil {
		return err
	}
	fresh := min(c.input.bytes*5/2, l.size(2500*mb)) // an output and a copy in memory, with room to spare
	if c.cache == cold {
		fresh = l.size(500 * mb)
	}
	return errors.Join(l.prime(fresh), forgetPeak())
}

func (l *lab) runOnce(c *contestant) (r run, err error) {
	ctx, cancel := context.WithTimeout(l.ctx, 5*time.Minute+time.Duration(c.input.bytes/gb)*time.Minute)
	defer cancel()
	if c.launch != nil {
		r, err = c.launch(ctx)
	} else {
		r, err = timed(l.command(ctx, c.command))
	}
	if err != nil {
		return r, errors.Join(err, ctx.Err())
	}
	if r.peakRSS <= meter.Process().PeakRSS+mb {
		r.peakRSS = 0 // hidden below this process's own
	}
	if strings.Contains(c.command, resultName) {
		file, err := resultfile.Read(l.path(resultName), nil)
		if err != nil {
			return r, err
		}
		r.trial = file.Trials[0]
	}
	if c.check == nil {
		return r, nil
	}
	return r, c.check()
}

func timed(p *process) (r run, err error) {
	start := time.Now()
	if err := p.Run(); err != nil {
		return r, p.explain(err)
	}
	r.seconds, r.cpuSeconds = time.Since(start).Seconds(), p.cpuSeconds()
	r.peakRSS, r.diskRead = p.usage()
	return r, nil
}

// figures is a series of measurements. Without any, all that follows from it is NaN.
type figures []float64

func (f figures) median() float64 { return stats.Sample{Xs: f}.Quantile(0.5) }

func (f figures) most() float64 {
	_, most := stats.Bounds(f)
	return most
}

func (f figures) span() string {
	if len(f) < 2 {
		return ""
	}
	return doc.Number(slices.Min(f)) + " - " + doc.Number(slices.Max(f))
}

func (c *contestant) each(figure func(run) float64) (f figures) {
	for _, r := range c.runs {
		f = append(f, figure(r))
	}
	return f
}

func (c *contestant) times() figures { return c.each(func(r run) float64 { return r.seconds }) }

func (c *contestant) cpu() float64 {
	return c.each(func(r run) float64 { return r.cpuSeconds }).median()
}

// over returns c's median time as a multiple of other's.
func (c *contestant) over(other *contestant) float64 {
	return c.times().median() / other.times().median()
}

// peakMB returns the highest peak RSS of any run.
func (c *contestant) peakMB() float64 {
	if peak := c.each(func(r run) float64 { return float64(r.peakRSS) / mb }).most(); peak > 0 {
		return peak
	}
	return math.NaN()
}
