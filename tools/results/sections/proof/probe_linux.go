package proof

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// measureProbe sets the probe against what fio and iperf3 measure on the same rigs.
func measureProbe(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.Fio) || !l.FindPeer(s, rig.Iperf3) ||
		!l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the rig cannot be built and checked")
	}
	table := harness.NewTable("Rate, MB/s", "fio or iperf3", "probe, least", "most", "bench's probe, least", "most")
	slow := rig.Hardware{Hosts: 4, Disks: rig.DisksEach, DiskRate: 8 * mb, Megabits: 48}
	err := errors.Join(checkProbe(l, s, &table, "slow rig", slow),
		checkProbe(l, s, &table, "scale model", rig.ScaleModel(rig.ScaleHosts)))
	s.Tables = doc.Doc{table}
	return err
}

func checkProbe(l *harness.Lab, s *harness.Sheet, table *doc.Table, name string, w rig.Hardware) (err error) {
	r, err := rig.New(l, w)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Network.Close()) }()
	witnessed, err := r.Witness()
	if err = errors.Join(err, r.Network.StartSSH()); err != nil {
		return err
	}
	lines := []string{
		fmt.Sprintf("dsort probe --hosts 'node[1-%d]' %s --json %s", w.Hosts, rig.OnDisks("--dir $PWD/d%d", w.Disks),
			harness.ResultName),
		w.BenchLine(1, "--size 1MB"),
	}
	s.Commands = append(s.Commands, lines...)
	probes := make([][]*hardware.Cluster, len(lines))
	for range min(l.Rounds, rig.Rounds) {
		for i, line := range lines {
			file, err := r.Result(line)
			if err != nil {
				return err
			}
			probes[i] = append(probes[i], hardware.Probed(file.FirstProbe()))
		}
	}
	var furthest float64
	add := func(what string, witness float64, rates func(*hardware.Cluster) []float64) {
		cells := []string{name + ": " + what, doc.MB(witness)}
		for _, rounds := range probes {
			var all []float64
			for _, c := range rounds {
				all = append(all, rates(c)...)
			}
			cells = append(cells, doc.MB(slices.Min(all)), doc.MB(slices.Max(all)))
			furthest = max(furthest, 100*(1-slices.Min(all)/witness), 100*(slices.Max(all)/witness-1))
		}
		table.Add("", cells...)
	}
	ofDisks := func(rate func(resultfile.DiskRates) float64) func(*hardware.Cluster) []float64 {
		return func(c *hardware.Cluster) (all []float64) {
			for _, n := range c.Nodes {
				for _, d := range n.Drives {
					all = append(all, rate(d.Rates))
				}
			}
			return all
		}
	}
	diskRate, linkRate := float64(w.DiskRate), float64(w.Megabits*mb)/8
	add("a disk reads", witnessed.Read*diskRate, ofDisks(func(r resultfile.DiskRates) float64 { return r.DiskRead }))
	add("a disk writes", witnessed.Write*diskRate, ofDisks(func(r resultfile.DiskRates) float64 { return r.DiskWrite }))
	add("a link receives or sends", witnessed.Link*linkRate, func(c *hardware.Cluster) (all []float64) {
		for _, n := range c.Nodes {
			all = append(all, n.Limits.TCP, n.Limits.TCPSend)
		}
		return all
	})
	s.AtMost("The probe against fio and iperf3 on the "+name+", furthest off", furthest, 5, "%")
	return nil
}
