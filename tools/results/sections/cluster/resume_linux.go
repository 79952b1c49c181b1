package cluster

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

func measureResume(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) {
		return errors.New("the rig cannot be built")
	}
	s.Intro = "What `--state` costs, and what a master's death does. The cluster is a rig as for " +
		"[the bound](#against-the-hardwares-bound), with cold, synced\njobs on QUIC. Its master gets SIGKILL " +
		"at a share of the undisturbed job's time, and is started again at once; its journal is on one of the " +
		"job's disks. Times are from\nthe first " +
		"launch to the last exit. The sort in one process is warm and synced, on this machine's own disk, " +
		"where a sync\nweighs most. The master at scale follows another when nine tenths of a simulated 100 TB " +
		"on 512 workers are committed."
	r, err := rig.New(l, rig.Hardware{Hosts: 4, Disks: 2, DiskRate: 10 * mb, Megabits: 60})
	if err != nil {
		return err
	}
	if err := errors.Join(resumeOnRig(r, s), r.Network.Close()); err != nil {
		return err
	}
	g := harness.Generator{Lab: l}
	in := g.File("binary", gensort.Binary, l.Size(gb))
	if g.Err != nil {
		return g.Err
	}
	alone := func(name, flags string) *harness.Contestant {
		return l.Sorter(name, in, nil, "dsort sort "+in.Name+" -o out"+flags)
	}
	plain, kept := alone("one process", ""), alone("one process, `--state`", " --state tmp/state")
	if err := l.Race(s, plain, kept); err != nil {
		return err
	}
	s.AtMost("Time with a journal against without, in one process", kept.Over(plain), 1.01, " x")
	const name = "ResumeAtScale"
	seconds := harness.Metric{Benchmark: name, Unit: "resume-s"}
	journal := harness.Metric{Benchmark: name, Unit: "journal-MB"}
	m, err := l.Benchmark(s, "./internal/engine/master", name, seconds, journal)
	s.AtMost("A master resumes 100 TB on 512 workers", m[seconds].Median(), 10, " s")
	return err
}

func resumeOnRig(r rig.Rig, s *harness.Sheet) error {
	in, err := r.Generate("in", 120*mb, 1)
	if err != nil {
		return err
	}
	storage := "-I " + rig.OnDisks("d%d/in", r.Disks) + " " + rig.OnDisks("-O d%d/out", r.Disks)
	plain := harness.Job{Lab: r.Lab, Input: in, Places: r.Places, Flags: "--cold", Storage: storage}
	kept := plain
	kept.Flags += " --state d0/state"
	calm := enter(r, plain.Contestant("undisturbed"), 0).Contestant
	field := []*harness.Contestant{calm, enter(r, kept.Contestant("`--state` on one of its disks"), 0).Contestant}
	apart := plain
	apart.Flags += " --state tmp/state"
	elsewhere := enter(r, apart.Contestant("`--state` on another disk"), 0).Contestant
	percents := []int{25, 50, 75}
	for _, percent := range percents {
		killed := kept
		killed.KillsMaster = true
		killed.KillAfter = func() time.Duration {
			return time.Duration(calm.Times().Median() * float64(percent) / 100 * float64(time.Second))
		}
		field = append(field, enter(r, killed.Contestant(fmt.Sprintf("master killed at %d%%", percent)), 0).Contestant)
	}
	err = r.Race(s, append(field, elsewhere)...)
	s.AtMost("Time with a journal on another disk, on the rig", elsewhere.Over(calm), 1.01, " x")
	s.AtMost("Time with a journal on one of the job's disks", field[1].Over(calm), 1.01, " x")
	for i, c := range field[2:] {
		s.AtMost(fmt.Sprintf("Time with the master killed at %d%%", percents[i]), c.Over(calm), 1.1, " x")
		if slices.ContainsFunc(c.Measurements, func(r harness.Measurement) bool { return len(r.Trial.Faults) == 0 }) {
			err = errors.Join(err, errors.New("a master was killed before its job had begun"))
		}
	}
	return err
}
