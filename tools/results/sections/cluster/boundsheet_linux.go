package cluster

import (
	"context"
	"errors"
	"math"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// boundSheet collects the figures of all the rigs.
type boundSheet struct {
	*harness.Sheet
	times, rates   doc.Table
	sampling, slip float64 // the worst so far, in percent
}

// boundStep is a rig, and the jobs to measure on it.
type boundStep struct {
	rig.Hardware
	measure func(*boundSheet, rig.Rig) error
}

func measureOnRigs(l *harness.Lab, s *harness.Sheet, steps []boundStep) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.Fio) || !l.FindPeer(s, rig.Iperf3) {
		return errors.New("the rig cannot be built and checked")
	}
	b := &boundSheet{
		Sheet: s,
		times: harness.NewTable("Job", "Bound, s", "Median, s", "Range, s", "Launch to exit, s",
			"Sample, s", "Sort ends, s", "Shuffle starts, s"),
		rates: harness.NewTable("Hosts and disks", "fio read, %", "fio write, %", "iperf3, %"),
	}
	for _, step := range steps {
		r, err := rig.New(l, step.Hardware)
		if err != nil {
			return err
		}
		if err := errors.Join(b.witness(r), step.measure(b, r), r.Network.Close()); err != nil {
			return err
		}
	}
	s.AtMost("Sampling's share of a job, at worst", b.sampling, 3, "%")
	s.AtMost("The rig's rates against fio and iperf3, furthest off", b.slip, 10, "%")
	s.Tables = doc.Doc{b.times, b.rates}
	return nil
}

func (b *boundSheet) witness(r rig.Rig) error {
	w, err := r.Witness()
	b.rates.Add("", r.String(), doc.Number(100*w.Read), doc.Number(100*w.Write), doc.Number(100*w.Link))
	for _, share := range []float64{w.Read, w.Write, w.Link} {
		if !math.IsNaN(share) {
			b.slip = max(b.slip, 100*math.Abs(share-1))
		}
	}
	return err
}

// entry is a job on a rig, and how many times its bound it may take.
type entry struct {
	*harness.Contestant
	bound, target float64
	seconds       func(harness.Measurement) float64
}

func jobSeconds(r harness.Measurement) float64  { return r.Trial.Seconds }
func wallSeconds(r harness.Measurement) float64 { return r.Seconds }

func (e entry) median() float64 { return e.Each(e.seconds).Median() }

func (e entry) series() harness.Series {
	series := e.Series()
	series.Seconds = e.Each(e.seconds)
	series.Bound = e.bound
	return series
}

// cluster returns a job with a worker on each host, which writes to so many disks.
func cluster(
	r rig.Rig, what string, in harness.Dataset, target float64, disks int, masterFlags, workerFlags string,
) entry {
	storage := "-I " + rig.OnDisks("d%d/"+in.Name, r.Disks) + " " + rig.OnDisks("-O d%d/out", disks) + workerFlags
	j := harness.Job{Lab: r.Lab, Input: in, Places: r.Places, Flags: masterFlags, Storage: storage}
	return enter(r, j.Contestant(what), target)
}

// alone returns a job that is one command on the first host.
func alone(r rig.Rig, what string, in harness.Dataset, target float64, line string) entry {
	launch := func(ctx context.Context) (harness.Measurement, error) {
		return harness.Timed(r.Command(ctx, line, r.Places[0].Wrapper...))
	}
	return enter(r, &harness.Contestant{Name: what, Command: line, Input: in, Launch: launch}, target)
}

func enter(r rig.Rig, c *harness.Contestant, target float64) entry {
	c.Name = r.String() + ": " + c.Name
	c.AtMost = rig.Rounds
	c.Check = r.Sorted(c.Input)
	c.Reset = r.Reset("d*/out")
	return entry{c, r.Bound(c.Input.Bytes / int64(r.Hosts)), target, jobSeconds}
}

// race runs the jobs of one rig in turn.
func (b *boundSheet) race(r rig.Rig, entries ...entry) error {
	var field []*harness.Contestant
	for _, e := range entries {
		field = append(field, e.Contestant)
	}
	err := r.Race(b.Sheet, field...)
	for _, e := range entries {
		b.add(e)
	}
	return err
}

func (b *boundSheet) add(e entry) {
	phase := func(name resultfile.PhaseName, figure func(resultfile.Phase) float64) string {
		if len(e.Measurements) == 0 || e.Measurements[0].Trial.Phase(name).Name == "" {
			return ""
		}
		return doc.Number(e.Each(func(r harness.Measurement) float64 { return figure(r.Trial.Phase(name)) }).Median())
	}
	b.times.Add("", harness.Plain(e.Name), doc.Number(e.bound), doc.Number(e.median()), e.Each(e.seconds).Span(),
		doc.Number(e.Times().Median()),
		phase(resultfile.Sample, func(p resultfile.Phase) float64 { return p.Seconds }),
		phase(resultfile.Sort, func(p resultfile.Phase) float64 { return p.Start + p.Seconds }),
		phase(resultfile.Shuffled, func(p resultfile.Phase) float64 { return p.Start }))
	b.ShowSeries(e.series())
	sampling := e.Each(func(r harness.Measurement) float64 {
		return 100 * r.Trial.Phase(resultfile.Sample).Seconds / e.seconds(r)
	})
	if e.target > 0 {
		b.AtMost(e.Name, e.median()/e.bound, e.target, " x")
	}
	if share := sampling.Median(); !math.IsNaN(share) {
		b.sampling = max(b.sampling, share)
	}
}
