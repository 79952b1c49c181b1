package machine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/perf/benchmath"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

// The sections that measure a master and workers on loopback.

func twoWorkers(
	l *harness.Lab, name string, in harness.Dataset, transport string, r harness.Release,
) *harness.Contestant {
	return harness.Job{Lab: l, Input: in, Flags: "--no-sync --transport " + transport, Release: r}.Contestant(name)
}

func measureTransports(l *harness.Lab, s *harness.Sheet) error {
	g := harness.Generator{Lab: l}
	in := g.Shares("binary", gensort.Binary, 2, l.Size(gb/2))
	if g.Err != nil {
		return g.Err
	}
	one := l.WarmSort("one process", in)
	tcp := twoWorkers(l, "two workers, TCP", in, "tcp", harness.Release{})
	tls := twoWorkers(l, "two workers, TLS", in, "tls", harness.Release{})
	quic := twoWorkers(l, "two workers, QUIC", in, "quic", harness.Release{})
	err := l.Race(s, one, tcp, tls, quic)
	s.Show(one, tcp, tls, quic)
	s.AtMost("Time over TCP against one process", tcp.Over(one), 2, " x")
	s.AtMost("Time over TLS against TCP", tls.Over(tcp), 1.4, " x")
	return err
}

func wireRatio(r harness.Measurement) float64 {
	return float64(r.Trial.Shuffle.Bytes) / float64(r.Trial.Shuffle.WireBytes)
}

func codecPercent(r harness.Measurement) float64 {
	return 100 * float64(r.Trial.Shuffle.CodecBytes) / float64(r.Trial.Shuffle.Bytes)
}

func sendfilePercent(r harness.Measurement) float64 {
	return 100 * float64(r.Trial.Shuffle.SendfileBytes) / float64(r.Trial.Shuffle.Bytes)
}

func addShuffles(s *harness.Sheet, field ...*harness.Contestant) {
	table := harness.NewTable("Shuffle", "x fewer bytes on the wire", "% through a codec", "% by sendfile")
	for _, c := range field {
		table.Add("", c.Name, doc.Number(c.Each(wireRatio).Median()),
			doc.Number(c.Each(codecPercent).Median()), doc.Number(c.Each(sendfilePercent).Median()))
	}
	s.Tables = append(s.Tables, table)
}

// chanceAlike returns the p-value of a U test on two contestants' times, if it can find a difference at all.
func chanceAlike(a, b *harness.Contestant) float64 {
	if min(len(a.Measurements), len(b.Measurements)) < compare.MinTrials {
		return math.NaN()
	}
	sample := func(c *harness.Contestant) *benchmath.Sample {
		return benchmath.NewSample(c.Times(), &benchmath.DefaultThresholds)
	}
	return benchmath.AssumeNothing.Compare(sample(a), sample(b)).P
}

func measureCompression(l *harness.Lab, s *harness.Sheet) error {
	g, share := harness.Generator{Lab: l}, l.Size(gb/2)
	ascii := g.Shares("ascii", gensort.ASCII, 2, share)
	cases := []struct {
		name, transport string
		input           harness.Dataset
		pays            bool
	}{
		{"ASCII, QUIC", "quic", ascii, true},
		{"TeraGen, QUIC", "quic", g.Shares("teragen", gensort.TeraGen, 2, share), true},
		{"binary, QUIC", "quic", g.Shares("binary", gensort.Binary, 2, share), false},
		{"ASCII, TCP", "tcp", ascii, false},
	}
	if g.Err != nil {
		return g.Err
	}
	s.Intro = doc.Bytes(ascii.Bytes) + " on 2 workers over loopback, warm, no fsync. " +
		"Binary records do not compress, and TCP on loopback is faster than\n" +
		"the codec, so there `--compress auto` should stand aside. " +
		"A p-value under 0.05 (Mann-Whitney U) means that its time differs from `none`."
	var field, autos []*harness.Contestant
	for _, c := range cases {
		for _, codec := range []string{"none", "auto"} {
			flags := "--no-sync --transport " + c.transport + " --compress " + codec
			field = append(field, harness.Job{Lab: l, Input: c.input, Flags: flags}.Contestant(c.name+", "+codec))
		}
	}
	err := l.Race(s, field...)
	for i, c := range cases {
		none, auto := field[2*i], field[2*i+1]
		autos = append(autos, auto)
		if c.pays {
			s.AtLeast(c.name+": fewer bytes on the wire", auto.Each(wireRatio).Median(), 3.5, " x")
			s.AtLeast(c.name+": speed against `none`", none.Over(auto), 1.5, " x")
		} else {
			s.AtMost(c.name+": bytes through a codec", auto.Each(codecPercent).Median(), 1, "%")
			s.AtLeast(c.name+": p-value of the time against `none`", chanceAlike(auto, none), 0.05, "")
		}
	}
	addShuffles(s, autos...)
	return err
}

func measureRecovery(l *harness.Lab, s *harness.Sheet) error {
	g := harness.Generator{Lab: l}
	in := g.Shares("binary", gensort.Binary, 4, l.Size(gb/4))
	if g.Err != nil {
		return g.Err
	}
	calm := harness.Job{Lab: l, Input: in}.Contestant("undisturbed")
	halfway := func() time.Duration { return time.Duration(calm.Times().Median() / 2 * float64(time.Second)) }
	worker := harness.Job{Lab: l, Input: in, KillAfter: halfway}.Contestant("a worker killed")
	master := harness.Job{Lab: l, Input: in, Flags: "--state tmp/state", KillAfter: halfway, KillsMaster: true}.
		Contestant("the master killed, with `--state`")
	err := l.Race(s, calm, worker, master)
	for _, c := range []*harness.Contestant{worker, master} {
		if slices.ContainsFunc(c.Measurements, func(r harness.Measurement) bool { return len(r.Trial.Faults) == 0 }) {
			err = errors.Join(err, fmt.Errorf("%s: the job saw no fault, so the kill came before it began", c.Name))
		}
	}
	s.Show(calm, worker, master)
	s.AtMost("Time with a killed worker against undisturbed", worker.Over(calm), 1.3, " x")
	return err
}
