package cluster

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
	"github.com/dsort/dsort/tools/results/zipf"
)

// large is 8 times the least --memory.
const large, little = 512 * mb, " --memory 64MB"

var (
	fastLinks = rig.Hardware{Hosts: 2, Disks: 4, DiskRate: 12 * mb, SlowDisk: true}
	slowLinks = rig.Hardware{Hosts: 4, Disks: 1, DiskRate: 24 * mb, Megabits: 36}
)

func measureBound(l *harness.Lab, s *harness.Sheet) error {
	return measureOnRigs(l, s, []boundStep{
		{fastLinks, (*boundSheet).disksAreTheLimit},
		{slowLinks, linksAreTheLimit(72*mb, "")},
		{rig.Hardware{Hosts: 16, Disks: 1, DiskRate: 8 * mb, Megabits: 15}, linksAreTheLimit(36*mb, "")},
		{rig.Hardware{Hosts: 4, Disks: 2, DiskRate: 10 * mb, Megabits: 60}, (*boundSheet).bothAreTheLimit},
	})
}

func measureOtherBounds(l *harness.Lab, s *harness.Sheet) error {
	s.Intro = "Further jobs on rigs like those of the section `bound`."
	return measureOnRigs(l, s, []boundStep{
		{rig.Hardware{Hosts: 1, Disks: 4, DiskRate: 20 * mb}, (*boundSheet).oneProcess},
		{fastLinks, (*boundSheet).unusualDisks},
		{slowLinks, linksAreTheLimit(72*mb, " --transport tcp")},
		{rig.Hardware{Hosts: 1, Disks: 4, DiskRate: 10 * mb}, (*boundSheet).onePass},
	})
}

func (b *boundSheet) disksAreTheLimit(r rig.Rig) error {
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	many, err := r.Generate("many", large, 500)
	if err != nil {
		return err
	}
	return b.race(r,
		cluster(r, "in memory", in, 1.15, r.Disks, "--cold", ""),
		cluster(r, "8 x memory", in, 1.15, r.Disks, "--cold", little),
		cluster(r, "8 x memory, 4,000 files", many, 1.15, r.Disks, "--cold", little))
}

// linksAreTheLimit measures on a rig whose links need twice as long as its disks.
func linksAreTheLimit(bytesEach int64, flags string) func(*boundSheet, rig.Rig) error {
	return func(b *boundSheet, r rig.Rig) error {
		in, err := r.Generate("in", bytesEach, 1)
		if err != nil {
			return err
		}
		return b.race(r, cluster(r, "in memory"+flags, in, 1.2, r.Disks, "--cold"+flags, ""))
	}
}

func (b *boundSheet) bothAreTheLimit(r rig.Rig) error {
	small, err := r.Generate("small", 120*mb, 1)
	if err != nil {
		return err
	}
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	return b.race(r, cluster(r, "in memory", small, 1.2, r.Disks, "--cold", ""),
		cluster(r, "8 x memory", in, 1.3, r.Disks, "--cold", little))
}

func (b *boundSheet) unusualDisks(r rig.Rig) error {
	in, err := r.Generate("in", large, 1)
	if err != nil {
		return err
	}
	plain := cluster(r, "8 x memory", in, 0, r.Disks, "--cold", little)
	slow := cluster(r, "8 x memory, and a slow disk", in, 0, r.Disks+1, "--cold",
		little+" "+rig.OnDisks("--tmp d%d", r.Disks+1))
	err = b.race(r, plain, slow, cluster(r, "in memory, evicted but not `--cold`", in, 1.15, r.Disks, "", ""))
	b.AtMost("With one more disk of a quarter of the speed, against without", slow.median()/plain.median(), 1, " x")
	return err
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
	each, want, err := zipf.Write(&text, size/int64(r.Disks), 100_000)
	for disk := range r.Disks {
		err = errors.Join(err, r.Put(0, disk, "text/words", text.Bytes()))
	}
	in := harness.Dataset{Bytes: each * int64(r.Disks)}
	e := alone(r, "word count", in, 1.2,
		fmt.Sprintf("dsort mr wc %s -o d0/out --cold --json %s", rig.OnDisks("d%d/text", r.Disks), harness.ResultName))
	e.bound = r.Pass(in.Bytes)
	e.Check = zipf.Counted(r.Lab, want.Times(uint64(r.Disks)), append(r.Places[0].Wrapper, "env", "--chdir", "d0")...)
	return e, err
}
