package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// boundRounds is enough, since these times are the rig's and hardly vary.
	boundRounds = 3
	// large is 8 times the least --memory.
	large, little = 512 * mb, " --memory 64MB"
)

// boundSheet collects the figures of all the rigs.
type boundSheet struct {
	*sheet
	times, rates   doc.Table
	sampling, slip float64 // the worst so far, in percent
}

func measureBound(l *lab, s *sheet) error {
	if !l.findPeer(s, iproute) || !l.findPeer(s, fio) || !l.findPeer(s, iperf3) {
		return errors.New("the rig cannot be built and checked")
	}
	s.intro = "The bound is the least time that the hardware allows, `max(2S/D, S(1-1/N)/L)`, for N hosts that each " +
		"have S bytes, disks that together\nread and write D bytes a second, and a link of L. " +
		"Hosts are network namespaces on one machine, links are `tc tbf`, and disks are\nloop-mounted ext4 under a " +
		"`blkio` throttle. The bound uses the rates that these were set to, so packet headers count against dsort.\n" +
		"Jobs are cold and synced, on QUIC with the default `--memory` unless stated. " +
		"A job's time is the `seconds` of its result file.\n" +
		"Rates are so low that the machine's two cores can carry all the hosts' QUIC."
	b := &boundSheet{
		sheet: s,
		times: newTable("Job", "Bound, s", "Median, s", "Range, s", "Launch to exit, s",
			"Sample, s", "Sort ends, s", "Shuffle starts, s"),
		rates: newTable("Hosts and disks", "fio read, %", "fio write, %", "iperf3, %"),
	}
	for _, step := range []struct {
		hardware
		measure func(rig) error
	}{
		{hardware{hosts: 1, disks: 4, diskRate: 20 * mb}, b.oneProcess},
		{hardware{hosts: 2, disks: 4, diskRate: 12 * mb, slowDisk: true}, b.fastLinks},
		{hardware{hosts: 4, disks: 1, diskRate: 24 * mb, megabits: 36}, b.fourPassLinks},
		{hardware{hosts: 4, disks: 2, diskRate: 10 * mb, megabits: 60}, b.twoPassLinks},
		{hardware{hosts: 16, disks: 1, diskRate: 8 * mb, megabits: 15}, b.manyHosts},
		{hardware{hosts: 1, disks: 4, diskRate: 10 * mb}, b.onePass},
	} {
		r, err := l.newRig(step.hardware)
		if err != nil {
			return err
		}
		if err := errors.Join(b.witness(r), step.measure(r), r.network.Close()); err != nil {
			return err
		}
	}
	s.atMost("Sampling's share of a job, at worst", b.sampling, 3, "%")
	s.atMost("The rig's rates against fio and iperf3, furthest off", b.slip, 10, "%")
	s.tables = doc.Doc{b.times, b.rates}
	return nil
}

func (b *boundSheet) witness(r rig) error {
	w, err := r.witness()
	b.rates.Add("", r.String(), doc.Number(100*w.read), doc.Number(100*w.write), doc.Number(100*w.link))
	for _, share := range []float64{w.read, w.write, w.link} {
		if !math.IsNaN(share) {
			b.slip = max(b.slip, 100*math.Abs(share-1))
		}
	}
	return err
}

// entry is a job on a rig, and how many times its bound it may take.
type entry struct {
	*contestant
	bound, target float64
	seconds       func(run) float64
}

func jobSeconds(r run) float64  { return r.trial.Seconds }
func wallSeconds(r run) float64 { return r.seconds }

func (e entry) median() float64 { return e.each(e.seconds).median() }

// cluster returns a job with a worker on each host, which writes to so many disks.
func (r rig) cluster(what string, in dataset, target float64, disks int, masterFlags, workerFlags string) entry {
	storage := "-I " + onDisks("d%d/"+in.name, r.disks) + " " + onDisks("-O d%d/out", disks) + workerFlags
	j := job{lab: r.lab, input: in, places: r.places, flags: masterFlags, storage: storage}
	return r.enter(j.contestant(what), target)
}

// alone returns a job that is one command on the first host.
func (r rig) alone(what string, in dataset, target float64, line string) entry {
	launch := func(ctx context.Context) (run, error) { return timed(r.command(ctx, line, r.places[0].wrapper...)) }
	return r.enter(&contestant{name: what, command: line, input: in, launch: launch}, target)
}

func (r rig) enter(c *contestant, target float64) entry {
	c.name, c.atMost, c.check, c.reset = r.String()+": "+c.name, boundRounds, r.sorted(c.input), r.reset("d*/out")
	return entry{c, r.bound(c.input.bytes / int64(r.hosts)), target, jobSeconds}
}

// race runs the jobs of one rig in turn.
func (b *boundSheet) race(r rig, entries ...entry) error {
	var field []*contestant
	for _, e := range entries {
		field = append(field, e.contestant)
	}
	err := r.race(b.sheet, field...)
	for _, e := range entries {
		b.add(e)
	}
	return err
}

func (b *boundSheet) add(e entry) {
	phase := func(name resultfile.PhaseName, figure func(resultfile.Phase) float64) string {
		if len(e.runs) == 0 || e.runs[0].trial.Phase(name).Name == "" {
			return ""
		}
		return doc.Number(e.each(func(r run) float64 { return figure(r.trial.Phase(name)) }).median())
	}
	b.times.Add("", plain(e.name), doc.Number(e.bound), doc.Number(e.median()), e.each(e.seconds).span(),
		doc.Number(e.times().median()),
		phase(resultfile.Sample, func(p resultfile.Phase) float64 { return p.Seconds }),
		phase(resultfile.Sort, func(p resultfile.Phase) float64 { return p.Start + p.Seconds }),
		phase(resultfile.Shuffled, func(p resultfile.Phase) float64 { return p.Start }))
	sampling := e.each(func(r run) float64 { return 100 * r.trial.Phase(resultfile.Sample).Seconds / e.seconds(r) })
	if e.target > 0 {
		b.atMost(e.name, e.median()/e.bound, e.target, " x")
	}
	if share := sampling.median(); !math.IsNaN(share) {
		b.sampling = max(b.sampling, share)
	}
}

func (b *boundSheet) oneProcess(r rig) error {
	in, err := r.generate("in", large, 1)
	if err != nil {
		return err
	}
	line := fmt.Sprintf("dsort sort %s %s --cold --json %s%s",
		onDisks("d%d/in", r.disks), onDisks("-O d%d/out", r.disks), resultName, little)
	return b.race(r, r.alone("`dsort sort`, 8 x memory", in, 1.12, line))
}

func (b *boundSheet) fastLinks(r rig) error {
	in, err := r.generate("in", large, 1)
	if err != nil {
		return err
	}
	many, err := r.generate("many", large, 500)
	if err != nil {
		return err
	}
	plain := r.cluster("8 x memory", in, 1.15, r.disks, "--cold", little)
	slow := r.cluster("8 x memory, and a slow disk", in, 0, r.disks+1, "--cold",
		little+" "+onDisks("--tmp d%d", r.disks+1))
	err = b.race(r, plain, slow,
		r.cluster("8 x memory, 4,000 files", many, 1.15, r.disks, "--cold", little),
		r.cluster("in memory", in, 1.15, r.disks, "--cold", ""),
		r.cluster("in memory, evicted but not `--cold`", in, 1.15, r.disks, "", ""))
	b.atMost("With one more disk of a quarter of the speed, against without", slow.median()/plain.median(), 1, " x")
	return err
}

func (b *boundSheet) fourPassLinks(r rig) error {
	in, err := r.generate("in", 72*mb, 1)
	if err != nil {
		return err
	}
	return b.race(r, r.cluster("links take four passes, TCP", in, 1.2, r.disks, "--cold --transport tcp", ""),
		r.cluster("links take four passes, QUIC", in, 1.2, r.disks, "--cold", ""))
}

func (b *boundSheet) twoPassLinks(r rig) error {
	small, err := r.generate("small", 120*mb, 1)
	if err != nil {
		return err
	}
	in, err := r.generate("in", large, 1)
	if err != nil {
		return err
	}
	return b.race(r, r.cluster("links take two passes, in memory", small, 1.25, r.disks, "--cold", ""),
		r.cluster("links take two passes, 8 x memory", in, 1.35, r.disks, "--cold", little))
}

func (b *boundSheet) manyHosts(r rig) error {
	in, err := r.generate("in", 36*mb, 1)
	if err != nil {
		return err
	}
	return b.race(r, r.cluster("links take four passes", in, 1.25, r.disks, "--cold", ""))
}

// onePass measures the work that reads or writes each byte once.
func (b *boundSheet) onePass(r rig) error {
	size := r.size(420 * mb)
	bench := r.alone("`bench`'s sort", dataset{bytes: size}, 1.15,
		fmt.Sprintf("dsort bench --size %dB %s --cold --no-probe --json %s",
			size, onDisks("--dir d%d", r.disks), resultName))
	bench.check = nil // it fails unless its output is valid
	if err := b.race(r, bench); err != nil {
		return err
	}
	for _, name := range []resultfile.PhaseName{resultfile.Generate, resultfile.Validate} {
		phase := &contestant{name: fmt.Sprintf("%v: `bench`'s %s phase", r.hardware, name)}
		for _, whole := range bench.runs {
			phase.runs = append(phase.runs, run{seconds: whole.trial.Phase(name).Seconds})
		}
		b.add(entry{phase, r.pass(size), 1.1, wallSeconds})
	}
	validate, err := r.validation(size)
	if err != nil {
		return err
	}
	count, err := r.wordCount(size)
	if err != nil {
		return err
	}
	return b.race(r, validate, count)
}

func (r rig) validation(size int64) (entry, error) {
	in, err := r.generate("in", 420*mb, 1)
	if err != nil {
		return entry{}, err
	}
	sort := r.command(r.ctx, "dsort sort --no-sync "+onDisks("d%d/in", r.disks)+" "+onDisks("-O d%d/sorted", r.disks),
		r.places[0].wrapper...)
	if err := sort.Run(); err != nil {
		return entry{}, sort.explain(err)
	}
	e := r.alone("`dsort validate`", in, 1.1,
		fmt.Sprintf("dsort validate --records %d --checksum %v %s",
			in.records(), in.checksum, onDisks("d%d/sorted", r.disks)))
	e.check = nil // it fails unless the records are the input's, in order
	e.bound, e.seconds = r.pass(size), wallSeconds
	return e, nil
}

func (r rig) wordCount(size int64) (entry, error) {
	var text bytes.Buffer
	each, want, err := writeZipf(&text, size/int64(r.disks), 100_000)
	for disk := range r.disks {
		err = errors.Join(err, r.put(0, disk, "text/words", text.Bytes()))
	}
	in := dataset{bytes: each * int64(r.disks)}
	e := r.alone("word count", in, 1.2,
		fmt.Sprintf("dsort mr wc %s -o d0/out --cold --json %s", onDisks("d%d/text", r.disks), resultName))
	e.bound = r.pass(in.bytes)
	e.check = r.counted(want.times(uint64(r.disks)), append(r.places[0].wrapper, "env", "--chdir", "d0")...)
	return e, err
}
