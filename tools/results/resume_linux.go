package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
)

func measureResume(l *lab, s *sheet) error {
	if !l.findPeer(s, iproute) {
		return errors.New("the rig cannot be built")
	}
	s.intro = "What `--state` costs, and what a master's death does. The cluster is a rig as for " +
		"[the bound](#against-the-hardwares-bound), with cold, synced\njobs on QUIC. Its master gets SIGKILL " +
		"at a share of the undisturbed job's time, and is started again at once; its journal is on one of the " +
		"job's disks. Times are from\nthe first " +
		"launch to the last exit. The sort in one process is warm and synced, on this machine's own disk, " +
		"where a sync\nweighs most. The master at scale follows another when nine tenths of a simulated 100 TB " +
		"on 512 workers are committed."
	r, err := l.newRig(hardware{hosts: 4, disks: 2, diskRate: 10 * mb, megabits: 60})
	if err != nil {
		return err
	}
	if err := errors.Join(resumeOnRig(r, s), r.network.Close()); err != nil {
		return err
	}
	g := generator{lab: l}
	in := g.file("binary", gensort.Binary, l.size(gb))
	if g.err != nil {
		return g.err
	}
	alone := func(name, flags string) *contestant {
		return l.sorter(name, in, nil, "dsort sort "+in.name+" -o out"+flags)
	}
	plain, kept := alone("one process", ""), alone("one process, `--state`", " --state tmp/state")
	if err := l.race(s, plain, kept); err != nil {
		return err
	}
	s.atMost("Time with a journal against without, in one process", kept.over(plain), 1.01, " x")
	const name = "ResumeAtScale"
	seconds := metric{name, "resume-s"}
	m, err := l.benchmark(s, "./internal/engine/master", name, seconds, metric{name, "journal-MB"})
	s.atMost("A master resumes 100 TB on 512 workers", m[seconds].median(), 10, " s")
	return err
}

func resumeOnRig(r rig, s *sheet) error {
	in, err := r.generate("in", 120*mb, 1)
	if err != nil {
		return err
	}
	storage := "-I " + onDisks("d%d/in", r.disks) + " " + onDisks("-O d%d/out", r.disks)
	plain := job{lab: r.lab, input: in, places: r.places, flags: "--cold", storage: storage}
	kept := plain
	kept.flags += " --state d0/state"
	calm := r.enter(plain.contestant("undisturbed"), 0).contestant
	field := []*contestant{calm, r.enter(kept.contestant("`--state` on one of its disks"), 0).contestant}
	apart := plain
	apart.flags += " --state tmp/state"
	elsewhere := r.enter(apart.contestant("`--state` on another disk"), 0).contestant
	percents := []int{25, 50, 75}
	for _, percent := range percents {
		killed := kept
		killed.killsMaster, killed.killAfter = true, func() time.Duration {
			return time.Duration(calm.times().median() * float64(percent) / 100 * float64(time.Second))
		}
		field = append(field, r.enter(killed.contestant(fmt.Sprintf("master killed at %d%%", percent)), 0).contestant)
	}
	err = r.race(s, append(field, elsewhere)...)
	s.atMost("Time with a journal on another disk, on the rig", elsewhere.over(calm), 1.01, " x")
	s.atMost("Time with a journal on one of the job's disks", field[1].over(calm), 1.01, " x")
	for i, c := range field[2:] {
		s.atMost(fmt.Sprintf("Time with the master killed at %d%%", percents[i]), c.over(calm), 1.1, " x")
		if slices.ContainsFunc(c.runs, func(r run) bool { return len(r.trial.Faults) == 0 }) {
			err = errors.Join(err, errors.New("a master was killed before its job had begun"))
		}
	}
	return err
}
