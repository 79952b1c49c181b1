package sections

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

const (
	// boundRounds is enough, since these times are the rig's and hardly vary.
	boundRounds = 3
	// large is 8 times the least --memory.
	large, little = 512 * mb, " --memory 64MB"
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

func measureBound(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "The bound is the least time that the hardware allows, `max(2S/D, S(1-1/N)/L)`, for N hosts that each " +
		"have S bytes, disks that together\nread and write D bytes a second, and a link of L. " +
		"Hosts are network namespaces on one machine, links are `tc tbf`, and disks are\nloop-mounted ext4 under a " +
		"`blkio` throttle. The bound uses the rates that these were set to, so packet headers count against dsort.\n" +
		"Jobs are cold and synced, on QUIC with the default `--memory` unless stated. " +
		"A job's time is the `seconds` of its result file.\n" +
		"Rates are so low that the machine's two cores can carry all the hosts' QUIC."
	return measureOnRigs(l, s, []boundStep{
		{rig.Hardware{Hosts: 1, Disks: 4, DiskRate: 20 * mb}, (*boundSheet).oneProcess},
		{rig.Hardware{Hosts: 2, Disks: 4, DiskRate: 12 * mb, SlowDisk: true}, (*boundSheet).fastLinks},
		{rig.Hardware{Hosts: 4, Disks: 1, DiskRate: 24 * mb, Megabits: 36}, (*boundSheet).fourPassLinks},
		{rig.Hardware{Hosts: 1, Disks: 4, DiskRate: 10 * mb}, (*boundSheet).onePass},
	})
}

func measureBoundLinks(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "The rig and the jobs are like those of the section before. Where the links need as long as both disk " +
		"passes, a job nears the bound\nonly if it keeps disks and links busy at once, from start to end. " +
		"With 16 hosts, each link is shared among 15 senders."
	return measureOnRigs(l, s, []boundStep{
		{rig.Hardware{Hosts: 4, Disks: 2, DiskRate: 10 * mb, Megabits: 60}, (*boundSheet).twoPassLinks},
		{rig.Hardware{Hosts: 16, Disks: 1, DiskRate: 8 * mb, Megabits: 15}, (*boundSheet).manyHosts},
	})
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
	c.AtMost = boundRounds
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

func (b *boundSheet) oneProcess(r rig.Rig) error {
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	line := fmt.Sprintf("dsort sort %s %s --cold --json %s%s",
		rig.OnDisks("d%d/in", r.Disks), rig.OnDisks("-O d%d/out", r.Disks), harness.ResultName, little)
	return b.race(r, alone(r, "`dsort sort`, 8 x memory", in, 1.12, line))
}

func (b *boundSheet) fastLinks(r rig.Rig) error {
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	many, err := r.Generate("many", large, 500)
	if err != nil {
		return err
	}
	plain := cluster(r, "8 x memory", in, 1.15, r.Disks, "--cold", little)
	slow := cluster(r, "8 x memory, and a slow disk", in, 0, r.Disks+1, "--cold",
		little+" "+rig.OnDisks("--tmp d%d", r.Disks+1))
	err = b.race(r, plain, slow,
		cluster(r, "8 x memory, 4,000 files", many, 1.15, r.Disks, "--cold", little),
		cluster(r, "in memory", in, 1.15, r.Disks, "--cold", ""),
		cluster(r, "in memory, evicted but not `--cold`", in, 1.15, r.Disks, "", ""))
	b.AtMost("With one more disk of a quarter of the speed, against without", slow.median()/plain.median(), 1, " x")
	return err
}

func (b *boundSheet) fourPassLinks(r rig.Rig) error {
	in, err := r.Generate("in", 72*mb, 1)
	if err != nil {
		return err
	}
	return b.race(r, cluster(r, "links take four passes, TCP", in, 1.2, r.Disks, "--cold --transport tcp", ""),
		cluster(r, "links take four passes, QUIC", in, 1.2, r.Disks, "--cold --transport quic", ""))
}

func (b *boundSheet) twoPassLinks(r rig.Rig) error {
	small, err := r.Generate("small", 120*mb, 1)
	if err != nil {
		return err
	}
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	return b.race(r, cluster(r, "links take two passes, in memory", small, 1.2, r.Disks, "--cold", ""),
		cluster(r, "links take two passes, 8 x memory", in, 1.3, r.Disks, "--cold", little))
}

func (b *boundSheet) manyHosts(r rig.Rig) error {
	in, err := r.Generate("in", 36*mb, 1)
	if err != nil {
		return err
	}
	return b.race(r, cluster(r, "links take four passes", in, 1.2, r.Disks, "--cold", ""))
}

// onePass measures the work that reads or writes each byte once.
func (b *boundSheet) onePass(r rig.Rig) error {
	size := r.Size(420 * mb)
	bench := alone(r, "`bench`'s sort", harness.Dataset{Bytes: size}, 1.15,
		fmt.Sprintf("dsort bench --size %dB %s --cold --no-probe --json %s",
			size, rig.OnDisks("--dir d%d", r.Disks), harness.ResultName))
	bench.Check = nil // it fails unless its output is valid
	if err := b.race(r, bench); err != nil {
		return err
	}
	for _, name := range []resultfile.PhaseName{resultfile.Generate, resultfile.Validate} {
		phase := &harness.Contestant{Name: fmt.Sprintf("%v: `bench`'s %s phase", r.Hardware, name)}
		for _, whole := range bench.Measurements {
			phase.Measurements = append(phase.Measurements,
				harness.Measurement{Seconds: whole.Trial.Phase(name).Seconds})
		}
		b.add(entry{phase, r.Pass(size), 1.1, wallSeconds})
	}
	validate, err := validation(r, size)
	if err != nil {
		return err
	}
	count, err := wordCount(r, size)
	if err != nil {
		return err
	}
	return b.race(r, validate, count)
}

func validation(r rig.Rig, size int64) (entry, error) {
	in, err := r.Generate("in", 420*mb, 1)
	if err != nil {
		return entry{}, err
	}
	sort := r.Command(r.Ctx, "dsort sort --no-sync "+rig.OnDisks("d%d/in", r.Disks)+" "+rig.OnDisks("-O d%d/sorted",
		r.Disks),
		r.Places[0].Wrapper...)
	if err := sort.Run(); err != nil {
		return entry{}, sort.Explain(err)
	}
	e := alone(r, "`dsort validate`", in, 1.1,
		fmt.Sprintf("dsort validate --records %d --checksum %v %s",
			in.Records(), in.Checksum, rig.OnDisks("d%d/sorted", r.Disks)))
	e.Check = nil // it fails unless the records are the input's, in order
	e.bound = r.Pass(size)
	e.seconds = wallSeconds
	return e, nil
}

func wordCount(r rig.Rig, size int64) (entry, error) {
	var text bytes.Buffer
	each, want, err := writeZipf(&text, size/int64(r.Disks), 100_000)
	for disk := range r.Disks {
		err = errors.Join(err, r.Put(0, disk, "text/words", text.Bytes()))
	}
	in := harness.Dataset{Bytes: each * int64(r.Disks)}
	e := alone(r, "word count", in, 1.2,
		fmt.Sprintf("dsort mr wc %s -o d0/out --cold --json %s", rig.OnDisks("d%d/text", r.Disks), harness.ResultName))
	e.bound = r.Pass(in.Bytes)
	e.Check = counted(r.Lab, want.times(uint64(r.Disks)), append(r.Places[0].Wrapper, "env", "--chdir", "d0")...)
	return e, err
}
