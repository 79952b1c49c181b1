package cluster

import (
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// megabitsPerHost is the rate at which a host received records while the shuffle lasted.
func megabitsPerHost(r harness.Measurement) float64 {
	for _, phase := range r.Trial.Phases {
		if phase.Name == resultfile.Shuffled {
			return float64(r.Trial.Shuffle.Bytes) * 8 / 1e6 / phase.Seconds / float64(len(r.Trial.Workers))
		}
	}
	return math.NaN()
}

func measureLinks(l *harness.Lab, s *harness.Sheet) (err error) {
	if !l.FindPeer(s, rig.Iproute) {
		return errors.New("the links cannot be shaped")
	}
	fast, err := rig.NewNetwork(l, 4, 80)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fast.Close()) }()
	slow, err := rig.NewNetwork(l, 8, 40)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slow.Close()) }()

	g := harness.Generator{Lab: l}
	var field []*harness.Contestant
	enter := func(n rig.Network, in harness.Dataset, what, flags string) *harness.Contestant {
		name := fmt.Sprintf("%d x %s, %d Mbit/s, %s", in.Shares, doc.Bytes(in.Bytes/int64(in.Shares)), n.Megabits, what)
		field = append(field, harness.Job{Lab: l, Input: in, Places: rig.Places(l, n),
			Flags: "--no-sync " + flags}.Contestant(name))
		return field[len(field)-1]
	}
	binary := g.Shares("binary", gensort.Binary, 4, l.Size(60*mb))
	ascii := g.Shares("ascii", gensort.ASCII, 4, l.Size(40*mb))
	quic, tcp := enter(fast, binary, "QUIC", "--transport quic"), enter(fast, binary, "TCP", "--transport tcp")
	none := enter(slow, ascii, "ASCII, none", "--compress none")
	auto := enter(slow, ascii, "ASCII, auto", "--compress auto")
	var growing []*harness.Contestant
	for _, hosts := range []int{2, 4, 8} {
		in := g.Shares(fmt.Sprint("binary-", hosts), gensort.Binary, hosts, l.Size(30*mb))
		growing = append(growing, enter(slow, in, "QUIC", "--transport quic"))
	}
	if g.Err != nil {
		return g.Err
	}
	s.Intro = "Hosts are network namespaces that share one machine's cores and disk, " +
		"on links that `tc tbf` limits in both directions. Binary records unless\n" +
		"stated, warm, no fsync. The shuffle's rate counts records before the codec, and no headers."
	err = l.Race(s, field...)

	rate := func(c *harness.Contestant) float64 { return c.Each(megabitsPerHost).Median() }
	table := harness.NewTable("Shuffle", "Mbit/s per host", "Range")
	for _, c := range field {
		table.Add("", c.Name, doc.Number(rate(c)), c.Each(megabitsPerHost).Span())
	}
	s.Tables = append(s.Tables, table)
	s.AtLeast("Share of 80 Mbit/s links, QUIC", 100*rate(quic)/float64(fast.Megabits), 85, "%")
	s.AtLeast("Share of 80 Mbit/s links, TCP", 100*rate(tcp)/float64(fast.Megabits), 90, "%")
	s.AtLeast("Speed with compression at 40 Mbit/s, ASCII", none.Over(auto), 3, " x")
	two := rate(growing[0])
	four := rate(growing[1])
	eight := rate(growing[2])
	s.AtMost("Spread of the rate per host over 2, 4 and 8 hosts",
		100*(1-min(two, four, eight)/max(two, four, eight)), 10, "%")
	return err
}

func measureNetworks(l *harness.Lab, s *harness.Sheet) (err error) {
	const hosts, megabits = 3, 40
	if !l.FindPeer(s, rig.Iproute) || os.Geteuid() != 0 {
		return errors.New("making network namespaces needs root and iproute2")
	}
	options := testhosts.Options{Hosts: hosts, Rate: megabits * 1e6, SecondNetwork: true, Dir: l.Work}
	cluster, err := testhosts.New(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	for _, h := range cluster.Hosts {
		if err := h.Shape(testhosts.Second, megabits*1e6); err != nil {
			return err
		}
	}
	g := harness.Generator{Lab: l}
	in := g.Shares("binary", gensort.Binary, hosts, l.Size(75*mb))
	if g.Err != nil {
		return g.Err
	}
	s.Intro = fmt.Sprintf("%s of binary records on %d hosts, which are network namespaces, warm, no fsync. "+
		"Each has one link of %d Mbit/s, or two.", doc.Bytes(in.Bytes), hosts, megabits)
	var field []*harness.Contestant
	for _, transport := range netshuffle.AllTransports() {
		places := rig.Places(l, rig.Network{Cluster: cluster, Megabits: megabits})
		j := harness.Job{Lab: l, Input: in, Places: places, EveryAddress: true}
		j.Flags = fmt.Sprintf("--no-sync --transport %s --network %s", transport, testhosts.First)
		field = append(field, j.Contestant(fmt.Sprintf("%s, one link", transport)))
		j.Flags += " --network " + string(testhosts.Second)
		field = append(field, j.Contestant(fmt.Sprintf("%s, two links", transport)))
	}
	err = l.Race(s, field...)
	for i, transport := range netshuffle.AllTransports() {
		s.AtLeast(fmt.Sprintf("Speed with two links, %s", transport), field[2*i].Over(field[2*i+1]), 1.8, " x")
	}
	return err
}
