package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// The sections that run "dsort bench" over ssh on the scale model.

// nearBound is the most times the bound that a job may take and still be limited by its disks or links.
const nearBound = 1.25

// scaleBench is a scale model with ssh servers, and the table of its benchmarks.
type scaleBench struct {
	rig.Rig
	sheet *harness.Sheet
	table doc.Table
	bound float64
	wrong int
}

// onScaleModel builds the model, has measure run benchmarks there, and judges all their verdicts.
func onScaleModel(l *harness.Lab, s *harness.Sheet, hosts int, measure func(*scaleBench) error) (err error) {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the scale model cannot be built")
	}
	r, err := rig.New(l, rig.ScaleModel(hosts))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Network.Close()) }()
	if err := r.Network.StartSSH(); err != nil {
		return err
	}
	b := &scaleBench{
		Rig: r, sheet: s, bound: r.Bound(l.Size(scaleBytesEach)),
		table: harness.NewTable("Job", "Median, s", "Range, s", "x the bound", "The probe's bound, s", "Causes",
			"True verdicts"),
	}
	s.Intro = fmt.Sprintf("`dsort bench` over ssh on %d hosts of the scale model, with %s each. "+
		"By the rates that the model is set to, the bound is %s s.\n"+
		"The hosts are alike and run nothing else, so a true verdict names no culprit and no other program. "+
		"It blames disks or links\nonly if the trial took at most %g times the bound.",
		hosts, doc.Bytes(l.Size(scaleBytesEach)), doc.Number(b.bound), nearBound)
	if err := measure(b); err != nil {
		return err
	}
	s.AtMost("False verdicts", float64(b.wrong), 0, "")
	s.Tables = doc.Doc{b.table}
	return nil
}

// isTrueOfEvenHosts reports whether a verdict can be true of hosts that are alike and run nothing else, in a trial that
// took so many times the bound.
func isTrueOfEvenHosts(v *resultfile.Verdict, timesBound float64) bool {
	if v == nil || len(v.Workers) > 0 {
		return false
	}
	switch v.Cause {
	case resultfile.CauseDisk, resultfile.CauseLink:
		return timesBound <= nearBound
	case resultfile.CauseOthers, resultfile.CauseUneven:
		return false
	}
	return true
}

// run runs a benchmark, which fails unless every output is valid, and adds a row for each of its configurations.
func (b *scaleBench) run(name string, trials int, flags string) (resultfile.File, error) {
	line := b.BenchLine(trials, fmt.Sprintf("--size %dB%s", int64(b.Hosts)*b.Size(scaleBytesEach), flags))
	b.sheet.Commands = append(b.sheet.Commands, "# "+name+"\n"+line)
	fmt.Fprintln(os.Stderr, name)
	primer := b.NewPrimer(2 * int64(b.Hosts) * b.Size(scaleBytesEach))
	file, err := b.Result(line, primer)
	if err = errors.Join(err, primer.Close()); err != nil {
		return file, err
	}
	for _, series := range file.Series() {
		right := 0
		var causes []string
		for _, t := range series.Good {
			if !t.Settings.Cold {
				return file, fmt.Errorf("a trial of %q was not cold", line)
			}
			found := t.Judged()
			fmt.Fprintf(os.Stderr, "  %s %.1f s: %s; %s\n", series.Transport, t.Seconds, found.Reason, found.Advice)
			causes = append(causes, string(found.Cause))
			if isTrueOfEvenHosts(t.Verdict, t.Seconds/b.bound) {
				right++
			}
		}
		slices.Sort(causes)
		b.wrong += len(series.Good) - right
		b.table.Add("", name+", "+strings.ToUpper(series.Transport), doc.Number(series.MedianSeconds()),
			harness.Figures(series.Seconds()).Span(), doc.Number(series.MedianSeconds()/b.bound),
			doc.Number(series.Typical().BoundSeconds), strings.Join(slices.Compact(causes), ", "),
			fmt.Sprintf("%d of %d", right, len(series.Good)))
	}
	return file, nil
}

func measureScaleBench(l *harness.Lab, s *harness.Sheet) error {
	return onScaleModel(l, s, rig.ScaleHosts, func(b *scaleBench) error {
		for _, c := range []struct {
			name, flags string
			goal        float64
		}{
			{inMemory.name, "", 1.12},
			{runsOnDisk.name, runsOnDisk.flag(l), 1.25},
		} {
			file, err := b.run(c.name, l.Rounds, c.flags)
			if err != nil {
				return err
			}
			trials := file.Series()[0]
			shown := harness.SeriesOfTrials(c.name+", "+strings.ToUpper(trials.Transport), trials)
			shown.Bound = b.bound
			s.ShowSeries(shown)
			s.AtMost("Time against the bound, "+c.name, trials.MedianSeconds()/b.bound, c.goal, " x")
			if err := l.SaveResult("scale model "+c.name, file); err != nil {
				return err
			}
		}
		return nil
	})
}

func measureScaleVerdict(l *harness.Lab, s *harness.Sheet) error {
	return onScaleModel(l, s, rig.HostsPerCore, func(b *scaleBench) error {
		s.Intro += "\nBoth hosts share one core, which is the limit of a transport that stays far from the bound."
		file, err := b.run(inMemory.name, min(l.Rounds, rig.Rounds), " --transport quic,tls,tcp")
		if err != nil {
			return err
		}
		return l.SaveResult("scale model on one core", file)
	})
}
