package main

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
)

var iproute = &peer{"iproute2", "tc -V | grep -o 'iproute2-[^,]*' | cut -d- -f2", runInstaller}

// network is hosts whose links all have one rate.
type network struct {
	*testhosts.Cluster
	megabits int64
}

// newNetwork makes hosts whose links have no limit if megabits is zero.
func (l *lab) newNetwork(hosts int, megabits int64) (network, error) {
	if os.Geteuid() != 0 {
		return network{}, errors.New("making network namespaces needs root")
	}
	cluster, err := testhosts.New(testhosts.Options{Hosts: hosts, Rate: megabits * 1_000_000, Dir: l.work})
	if err != nil {
		return network{}, err
	}
	return network{cluster, megabits}, nil
}

// places returns where processes run within the limits that the hosts have now.
func (l *lab) places(n network) (places []place) {
	for _, h := range n.Hosts {
		places = append(places, place{h.Command(l.ctx, "env", "--chdir", l.work).Args, h.Addr.String()})
	}
	return places
}

// megabitsPerHost is the rate at which a host received records while the shuffle lasted.
func megabitsPerHost(r run) float64 {
	for _, phase := range r.trial.Phases {
		if phase.Name == resultfile.Shuffled {
			return float64(r.trial.Shuffle.Bytes) * 8 / 1e6 / phase.Seconds / float64(len(r.trial.Workers))
		}
	}
	return math.NaN()
}

func measureLinks(l *lab, s *sheet) (err error) {
	if !l.findPeer(s, iproute) {
		return errors.New("the links cannot be shaped")
	}
	fast, err := l.newNetwork(4, 80)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fast.Close()) }()
	slow, err := l.newNetwork(8, 40)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slow.Close()) }()

	g := generator{lab: l}
	var field []*contestant
	enter := func(n network, in dataset, what, flags string) *contestant {
		name := fmt.Sprintf("%d x %s, %d Mbit/s, %s", in.shares, doc.Bytes(in.bytes/int64(in.shares)), n.megabits, what)
		field = append(field, job{lab: l, input: in, places: l.places(n), flags: "--no-sync " + flags}.contestant(name))
		return field[len(field)-1]
	}
	binary := g.shares("binary", gensort.Binary, 4, l.size(60*mb))
	ascii := g.shares("ascii", gensort.ASCII, 4, l.size(40*mb))
	quic, tcp := enter(fast, binary, "QUIC", "--transport quic"), enter(fast, binary, "TCP", "--transport tcp")
	none := enter(slow, ascii, "ASCII, none", "--compress none")
	auto := enter(slow, ascii, "ASCII, auto", "--compress auto")
	var growing []*contestant
	for _, hosts := range []int{2, 4, 8} {
		in := g.shares(fmt.Sprint("binary-", hosts), gensort.Binary, hosts, l.size(30*mb))
		growing = append(growing, enter(slow, in, "QUIC", "--transport quic"))
	}
	if g.err != nil {
		return g.err
	}
	s.intro = "Hosts are network namespaces that share one machine's cores and disk, " +
		"on links that `tc tbf` limits in both directions. Binary records unless\n" +
		"stated, warm, no fsync. The shuffle's rate counts records before the codec, and no headers."
	err = l.race(s, field...)

	rate := func(c *contestant) float64 { return c.each(megabitsPerHost).median() }
	table := newTable("Shuffle", "Mbit/s per host", "Range")
	for _, c := range field {
		table.Add("", c.name, doc.Number(rate(c)), c.each(megabitsPerHost).span())
	}
	s.tables = append(s.tables, table)
	s.atLeast("Share of 80 Mbit/s links, QUIC", 100*rate(quic)/float64(fast.megabits), 85, "%")
	s.atLeast("Share of 80 Mbit/s links, TCP", 100*rate(tcp)/float64(fast.megabits), 90, "%")
	s.atLeast("Speed with compression at 40 Mbit/s, ASCII", none.over(auto), 3, " x")
	two, four, eight := rate(growing[0]), rate(growing[1]), rate(growing[2])
	s.atMost("Spread of the rate per host over 2, 4 and 8 hosts",
		100*(1-min(two, four, eight)/max(two, four, eight)), 10, "%")
	return err
}

func measureNetworks(l *lab, s *sheet) (err error) {
	const hosts, megabits = 3, 40
	if !l.findPeer(s, iproute) || os.Geteuid() != 0 {
		return errors.New("making network namespaces needs root and iproute2")
	}
	options := testhosts.Options{Hosts: hosts, Rate: megabits * 1e6, SecondNetwork: true, Dir: l.work}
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
	g := generator{lab: l}
	in := g.shares("binary", gensort.Binary, hosts, l.size(75*mb))
	if g.err != nil {
		return g.err
	}
	s.intro = fmt.Sprintf("%s of binary records on %d hosts, which are network namespaces, warm, no fsync. "+
		"Each has one link of %d Mbit/s, or two.", doc.Bytes(in.bytes), hosts, megabits)
	var field []*contestant
	for _, transport := range netshuffle.AllTransports() {
		j := job{lab: l, input: in, places: l.places(network{cluster, megabits}), everyAddress: true}
		j.flags = fmt.Sprintf("--no-sync --transport %s --network %s", transport, testhosts.First)
		field = append(field, j.contestant(fmt.Sprintf("%s, one link", transport)))
		j.flags += " --network " + string(testhosts.Second)
		field = append(field, j.contestant(fmt.Sprintf("%s, two links", transport)))
	}
	err = l.race(s, field...)
	for i, transport := range netshuffle.AllTransports() {
		s.atLeast(fmt.Sprintf("Speed with two links, %s", transport), field[2*i].over(field[2*i+1]), 1.8, " x")
	}
	return err
}
