package machine

import (
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

func measureAgainstRelease(l *harness.Lab, s *harness.Sheet) error {
	g := harness.Generator{Lab: l}
	file := g.File("file", gensort.Binary, l.Size(gb))
	shares := g.Shares("shares", gensort.Binary, 2, l.Size(gb/2))
	if g.Err != nil {
		return g.Err
	}
	s.Intro = doc.Bytes(file.Bytes) + " of binary records, warm, no fsync. Two workers talk over loopback."
	release := harness.FirstRelease
	type pair struct {
		ours, old *harness.Contestant
		goal      float64
	}
	onWorkers := func(transport string) pair {
		name := "two workers, " + transport
		return pair{
			twoWorkers(l, name, shares, transport, harness.Release{}),
			twoWorkers(l, name+", "+release.Commit, shares, transport, release), 0.7,
		}
	}
	ours := l.WarmSort("one process", file)
	old := l.Sorter("one process, "+release.Commit, file, release.Peer, release.Program()+" sort --no-sync file -o out")
	pairs := []pair{{ours, old, 1}, {ours.OnSmallPages(), old.OnSmallPages(), 1}, onWorkers("tcp"), onWorkers("quic")}
	var field []*harness.Contestant
	for _, p := range pairs {
		field = append(field, p.ours, p.old)
	}
	err := l.Race(s, field...)
	for _, p := range pairs {
		s.AtMost("Time against "+release.Commit+", "+p.ours.Name, p.ours.Over(p.old), p.goal, " x")
	}
	return err
}
