package main

import (
	"errors"
	"math"
	"time"

	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
)

// The sections that measure a master and workers on loopback.

func measureWorkers(l *lab, s *sheet) error {
	g := generator{lab: l}
	in := g.shares("binary", gensort.Binary, 2, l.size(gb/2))
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(in.bytes) + " of binary records, warm, no fsync. " +
		"Two workers share one machine's cores, and talk over loopback."
	on := func(transport string, release bool, name string) *contestant {
		return job{lab: l, input: in, flags: "--no-sync --transport " + transport, release: release}.contestant(name)
	}
	cp := l.copier("cp", in, warm, "cp -r --reflink=never "+in.name+" out")
	one := l.warmSort("one process", in)
	tcp, tls, quic := on("tcp", false, "TCP"), on("tls", false, "TLS"), on("quic", false, "QUIC")
	oldTCP, oldQUIC := on("tcp", true, "TCP, "+baselineCommit), on("quic", true, "QUIC, "+baselineCommit)
	err := l.race(s, cp, one, oldTCP, tcp, tls, quic, oldQUIC)
	s.atMost("Time over TCP against one process", tcp.over(one), 2, " x")
	s.atMost("Time over TCP against "+baselineCommit, tcp.over(oldTCP), 0.7, " x")
	s.atMost("Time over QUIC against "+baselineCommit, quic.over(oldQUIC), 0.7, " x")
	s.atMost("Time over TLS against TCP", tls.over(tcp), 1.4, " x")
	return err
}

func wireRatio(r run) float64 {
	return float64(r.trial.Shuffle.Bytes) / float64(r.trial.Shuffle.WireBytes)
}

func codecPercent(r run) float64 {
	return 100 * float64(r.trial.Shuffle.CodecBytes) / float64(r.trial.Shuffle.Bytes)
}

func sendfilePercent(r run) float64 {
	return 100 * float64(r.trial.Shuffle.SendfileBytes) / float64(r.trial.Shuffle.Bytes)
}

func (s *sheet) addShuffles(field ...*contestant) {
	table := newTable("Shuffle", "x fewer bytes on the wire", "% through a codec", "% by sendfile")
	for _, c := range field {
		table.Add("", c.name, doc.Number(c.each(wireRatio).median()),
			doc.Number(c.each(codecPercent).median()), doc.Number(c.each(sendfilePercent).median()))
	}
	s.tables = append(s.tables, table)
}

// chanceAlike returns the p-value of a U test on two contestants' times, if it can find a difference at all.
func chanceAlike(a, b *contestant) float64 {
	if min(len(a.runs), len(b.runs)) < analysis.MinTrials {
		return math.NaN()
	}
	sample := func(c *contestant) *benchmath.Sample {
		return benchmath.NewSample(c.times(), &benchmath.DefaultThresholds)
	}
	return benchmath.AssumeNothing.Compare(sample(a), sample(b)).P
}

func measureCompression(l *lab, s *sheet) error {
	g, share := generator{lab: l}, l.size(gb/2)
	ascii := g.shares("ascii", gensort.ASCII, 2, share)
	cases := []struct {
		name, transport string
		input           dataset
		pays            bool
	}{
		{"ASCII, QUIC", "quic", ascii, true},
		{"TeraGen, QUIC", "quic", g.shares("teragen", gensort.TeraGen, 2, share), true},
		{"binary, QUIC", "quic", g.shares("binary", gensort.Binary, 2, share), false},
		{"ASCII, TCP", "tcp", ascii, false},
	}
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(ascii.bytes) + " on 2 workers over loopback, warm, no fsync. " +
		"Binary records do not compress, and TCP on loopback is faster than\n" +
		"the codec, so there `--compress auto` should stand aside. " +
		"A p-value under 0.05 (Mann-Whitney U) means that its time differs from `none`."
	var field, autos []*contestant
	for _, c := range cases {
		for _, codec := range []string{"none", "auto"} {
			flags := "--no-sync --transport " + c.transport + " --compress " + codec
			field = append(field, job{lab: l, input: c.input, flags: flags}.contestant(c.name+", "+codec))
		}
	}
	err := l.race(s, field...)
	for i, c := range cases {
		none, auto := field[2*i], field[2*i+1]
		autos = append(autos, auto)
		if c.pays {
			s.atLeast(c.name+": fewer bytes on the wire", auto.each(wireRatio).median(), 3.5, " x")
			s.atLeast(c.name+": speed against `none`", none.over(auto), 1.5, " x")
		} else {
			s.atMost(c.name+": bytes through a codec", auto.each(codecPercent).median(), 1, "%")
			s.atLeast(c.name+": p-value of the time against `none`", chanceAlike(auto, none), 0.05, "")
		}
	}
	s.addShuffles(autos...)
	return err
}

func measureRecovery(l *lab, s *sheet) error {
	g := generator{lab: l}
	in := g.shares("binary", gensort.Binary, 4, l.size(gb/4))
	if g.err != nil {
		return g.err
	}
	s.intro = doc.Bytes(in.bytes) + " of binary records on 4 workers that share one machine, " +
		"over QUIC, warm, with fsync. " +
		"One worker gets SIGKILL at half of\n" +
		"the undisturbed job's time, and is started again at once."
	calm := job{lab: l, input: in}.contestant("undisturbed")
	halfway := func() time.Duration { return time.Duration(calm.times().median() / 2 * float64(time.Second)) }
	killed := job{lab: l, input: in, killAfter: halfway}.contestant("one worker killed")
	err := l.race(s, calm, killed)
	for _, r := range killed.runs {
		restarts := 0
		for _, w := range r.trial.Workers {
			restarts += w.Restarts
		}
		if restarts == 0 {
			err = errors.Join(err, errors.New("the master saw no restart: the worker was killed before it joined"))
		}
	}
	s.atMost("Time with a killed worker against undisturbed", killed.over(calm), 1.3, " x")
	return err
}
