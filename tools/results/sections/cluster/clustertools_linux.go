package cluster

import (
	"errors"
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// toolsRig is a rig, the data for each of its hosts, and how many passes over the disks gen and validate may take.
type toolsRig struct {
	rig.Hardware
	bytesEach int64
	target    float64
}

func measureClusterTools(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the rig cannot be built")
	}
	s.Intro = "`dsort gen` and `dsort validate` over ssh, on the slow rig and on the scale model. A time is from " +
		"launch to exit, so it includes\nthe logins. One pass is a host's data at the rate that its disks are " +
		"set to. The records are of the kind `sorted`, which `validate`\naccepts without a sort in between."
	table := harness.NewTable("Command", "One pass, s", "Median, s", "Range, s", "Passes")
	for _, t := range []toolsRig{
		{rig.Hardware{Hosts: 4, Disks: 2, DiskRate: 10 * mb, Megabits: 60}, 300 * mb, 1.1},
		{rig.ScaleModel(4), 2 * gb, 1.15},
	} {
		r, err := rig.New(l, t.Hardware)
		if err != nil {
			return err
		}
		if err := errors.Join(t.measure(r, s, &table), r.Network.Close()); err != nil {
			return err
		}
	}
	s.Tables = doc.Doc{table}
	return nil
}

func (t toolsRig) measure(r rig.Rig, s *harness.Sheet, table *doc.Table) error {
	if err := r.Network.StartSSH(); err != nil {
		return err
	}
	in := harness.Dataset{Bytes: int64(r.Hosts) * r.Size(t.bytesEach)}
	place := fmt.Sprintf("--hosts 'node[1-%d]' 'd*/in'", r.Hosts)
	gen := alone(r, "`gen`", in, t.target,
		fmt.Sprintf("dsort gen --data %s %d %s", gensort.Sorted, in.Records(), place))
	gen.Reset = r.Reset("d*/in")
	validate := alone(r, "`validate`", in, t.target,
		fmt.Sprintf("dsort validate --records %d %s", in.Records(), place))
	validate.Reset = r.Reset("")
	// In each round, validate fails unless gen has written all the records, in order.
	gen.Check = nil
	validate.Check = nil
	err := r.Race(s, gen.Contestant, validate.Contestant)
	pass := r.Pass(r.Size(t.bytesEach))
	for _, e := range []entry{gen, validate} {
		times := e.Times()
		table.Add("", harness.Plain(e.Name), doc.Number(pass), doc.Number(times.Median()), times.Span(),
			doc.Number(times.Median()/pass))
		s.AtMost(e.Name, times.Median()/pass, e.target, " passes")
	}
	return err
}
