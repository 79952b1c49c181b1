package machine

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

// smallTrials is how many trials each run of the small job has, since one lasts only milliseconds.
const smallTrials = 9

func measureSmall(l *harness.Lab, s *harness.Sheet) error {
	release, cores := harness.FirstRelease, runtime.GOMAXPROCS(0)
	s.Intro = fmt.Sprintf("`dsort bench` sorts 20 MB on one worker with one thread, warm, no fsync: "+
		"on an idle machine, and while another program keeps every core\nbusy. "+
		"A run's time is the median `seconds` of its %d trials.",
		smallTrials)
	bench := func(name string, peer *harness.Peer, command string) *harness.Contestant {
		return &harness.Contestant{
			Name: name, Peer: peer,
			Command: fmt.Sprintf("%s --size 20MB --workers 1 --threads 1 --no-sync --no-probe --trials %d --json %s",
				command, smallTrials, harness.ResultName),
			Reset: func() error { return nil }, // it makes its own input, and validates its own output
			Touch: 200 * mb,
		}
	}
	milliseconds := func(c *harness.Contestant) harness.Figures {
		return c.Each(func(r harness.Measurement) float64 { return 1000 * r.Trial.Seconds })
	}
	table := harness.NewTable("Contestant", "Runs", "Median, ms", "Range, ms")
	for _, load := range []struct {
		name  string
		cores int
	}{{"idle", 0}, {"under load", cores}} {
		ours := bench("dsort, "+load.name, nil, "dsort bench --warm")
		old := bench("dsort "+release.Commit+", "+load.name, release.Peer, release.Program()+" bench") // always warm
		field := []*harness.Contestant{ours, old}

		var spinning sync.WaitGroup
		running, stop := context.WithCancel(l.Ctx)
		spinning.Go(func() { harness.Spin(running, load.cores) })
		err := l.RunRounds(s, field)
		stop()
		spinning.Wait()
		if err != nil {
			return err
		}

		for _, c := range field {
			times := milliseconds(c)
			table.Add("", c.Name, fmt.Sprint(len(times)), doc.Number(times.Median()), times.Span())
			s.Commands = append(s.Commands, "# "+c.Name+"\n"+c.Command)
		}
		s.AtMost("Time against "+release.Commit+", "+load.name,
			milliseconds(ours).Median()/milliseconds(old).Median(), 1, " x")
	}
	s.Tables = doc.Doc{table}
	return nil
}
