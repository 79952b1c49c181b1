package probe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/netprobe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// A path gets a stream for each streamRate bytes per second, so that a bond's members and many cores all have work.
	// It gets at most one for each thread, but may always have leastStreams.
	streamRate   = 30e6
	leastStreams = 16
)

// slowTiming is the least for links under slowRate. Their queues hold tens of milliseconds, and TCP takes several such
// round trips to open its window.
var slowTiming = netprobe.Timing{
	WarmUp: 400 * time.Millisecond, Window: 600 * time.Millisecond, Linger: 100 * time.Millisecond,
}

// network is the state of the steps that use plain sockets.
type network struct {
	*Group
	effort Effort
	places places
	ports  [][]netprobe.Ports // by worker, and then by network
	// rate is what a worker usually receives, as far as that is known yet.
	rate   float64
	rounds int
	// loaded has what the workers received in each round in which all did.
	loaded [][]reception
}

// addresses returns one kind of port of some workers.
func (n *network) addresses(workers []int, port func(netprobe.Ports) uint16) (all [][]netip.AddrPort) {
	for _, worker := range workers {
		var addresses []netip.AddrPort
		for i, ports := range n.ports[worker] {
			addresses = append(addresses, netip.AddrPortFrom(n.Workers[worker].IPs[i], port(ports)))
		}
		all = append(all, addresses)
	}
	return all
}

func tcpPort(p netprobe.Ports) uint16 { return p.TCP }
func udpPort(p netprobe.Ports) uint16 { return p.UDP }

// check finds out whether connections and packets pass between the hosts while the network is idle. Hosts that are cut
// off take no part in the later steps.
func (n *network) check(ctx context.Context) error {
	key := netprobe.NewKey()
	all, err := ask(ctx, n.Group, openMethod, func(i int) openRequest { return openRequest{n.Workers[i].IPs, key} })
	for i, o := range all {
		n.ports = append(n.ports, o.Ports)
		n.Workers[i].Limits.LinkErrors = o.Errors
	}
	n.places = placesOf(n.cluster().Reachable())
	if err != nil || n.places.hosts() == 1 {
		return err
	}
	if err := n.countPackets(ctx); err != nil {
		return err
	}
	obstacles, err := ask(ctx, n.Group, connectMethod, func(i int) [][]netip.AddrPort {
		return n.addresses(n.forHost(i, hardware.MaxConnects, 1), tcpPort)
	})
	if err != nil {
		return err
	}
	for i := range n.Workers {
		n.Workers[i].Limits.Obstacles = obstacles[i]
	}
	c := n.cluster()
	n.places = placesOf(c.Reachable())
	if why := c.WhyCutOff(); why != "" && !n.LeavesOut {
		n.Broken[netshuffle.TCP] = errors.New(why)
		n.Broken[netshuffle.TLS] = errors.New(why)
	}
	if names := c.DeafToUDP(); names != "" {
		n.Broken[netshuffle.QUIC] = fmt.Errorf(
			"UDP packets do not reach %s; open UDP between the hosts, or use --transport tls", names)
	}
	return nil
}

// forHost is places.around for the first worker of a host, and empty for the others.
func (n *network) forHost(worker, most, direction int) []int {
	if !n.places.isFirst(worker) {
		return nil
	}
	return n.places.around(worker, most, direction)
}

func (n *network) countPackets(ctx context.Context) error {
	each := n.effort.packets / min(n.places.hosts()-1, maxPeers)
	_, err := ask(ctx, n.Group, sendMethod, func(i int) sendRequest {
		return sendRequest{netprobe.Sender(i), n.addresses(n.forHost(i, maxPeers, 1), udpPort), each}
	})
	if err != nil {
		return err
	}
	arrivals, err := ask(ctx, n.Group, countMethod, func(i int) countRequest {
		request := countRequest{Each: each}
		for _, from := range n.forHost(i, maxPeers, -1) {
			request.Senders = append(request.Senders, sender{netprobe.Sender(from), n.Workers[from].IPs[0]})
		}
		return request
	})
	for i := range arrivals {
		n.Workers[i].Limits.Arrivals = arrivals[i]
	}
	return err
}

func (n *network) timing() netprobe.Timing {
	if n.rate > 0 && n.rate < slowRate && n.effort.flood.Total() < slowTiming.Total() {
		return slowTiming
	}
	return n.effort.flood
}

// flood has each worker receive from its peers.
func (n *network) flood(ctx context.Context, peersOf func(worker int) []int, isEven bool) ([]reception, error) {
	return ask(ctx, n.Group, floodMethod, func(i int) floodRequest {
		peers := peersOf(i)
		streams := n.Workers[i].Budget.UsableThreads()
		if n.rate > 0 {
			streams = min(1+int(n.rate/streamRate), max(streams, leastStreams))
		}
		request := floodRequest{
			Peers: n.addresses(peers, tcpPort), Streams: max(streams/max(len(peers), 1), 1), Timing: n.timing(),
		}
		if isEven {
			request.EvenRate = n.rate
		}
		return request
	})
}

// measureAllToAll gives a first rate for each link, which sets the streams and the times of the later rounds.
func (n *network) measureAllToAll(ctx context.Context) error {
	received, err := n.flood(ctx, n.places.peersOf, false)
	if err != nil {
		return err
	}
	n.setReceivingRates(received)
	n.rate = calc.UsualRate(calc.Sample(received, func(r reception) float64 { return r.Rate }).Xs)
	return nil
}

// setReceivingRates takes in a round in which all hosts received.
func (n *network) setReceivingRates(latest []reception) {
	n.loaded = append(n.loaded, latest)
	for i, received := range n.onPlateau(n.loaded) {
		n.Workers[i].Limits.TCP = received.Rate
		n.Workers[i].Limits.LinkCPUBound = received.CPUBound && n.places.hosts() > 1
	}
}

// onPlateau returns what each worker received in the round whose rate is on its host's plateau.
func (n *network) onPlateau(rounds [][]reception) []reception {
	chosen := make([]reception, len(n.Workers))
	for _, workers := range n.places.workers {
		var totals []float64
		for _, received := range rounds {
			totals = append(totals, calc.Sum(workers, func(i int) float64 { return received[i].Rate }))
		}
		received := rounds[max(slices.Index(totals, calc.Plateau(totals)), 0)]
		for _, i := range workers {
			chosen[i] = received[i]
		}
	}
	return chosen
}

func (n *network) measureEven(ctx context.Context) error {
	return n.repeatEven(func() ([]reception, error) { return n.flood(ctx, n.places.peersOf, true) })
}

// evenRounds returns the most rounds in which so many hosts keep one pace. Many senders may overflow a switch's queue
// in one round and not in the next. The best of several rounds would hide that fault, so only a few hosts get several.
func evenRounds(hosts int) int {
	const fewHosts, mostRounds = 3, 4
	if hosts <= fewHosts {
		return mostRounds
	}
	return 1
}

// repeatEven repeats a round in which all streams keep one pace, while some host is far under its link's rate. In such
// a round, a single stream that starts badly sets its host's rate.
func (n *network) repeatEven(measure func() ([]reception, error)) error {
	var rounds [][]reception
	for range evenRounds(n.places.hosts()) {
		received, err := measure()
		if err != nil {
			return err
		}
		rounds = append(rounds, received)
		for i, received := range n.onPlateau(rounds) {
			n.Workers[i].Limits.TCPEven = received.Rate
		}
		if !slices.ContainsFunc(n.places.workers, n.lagsAtOnePace) {
			break
		}
	}
	return nil
}

// lagsAtOnePace reports whether a host's workers have received much less at one pace than their link can carry.
func (n *network) lagsAtOnePace(workers []int) bool {
	const nearShare = 0.85
	even := calc.Sum(workers, func(i int) float64 { return n.Workers[i].Limits.TCPEven })
	return even < nearShare*calc.Sum(workers, func(i int) float64 { return n.Workers[i].Limits.TCP })
}

// measurePaths measures the rounds of the schedule, and then those that test what seems slow. A brief probe ends the
// schedule early if nothing is slow.
func (n *network) measurePaths(ctx context.Context) error {
	for i, round := range fabric.Schedule(n.places.hosts()) {
		if i == n.effort.leastRounds && n.cluster().Network(nil).IsFlawless() {
			break
		}
		received, err := n.measureRound(ctx, round)
		if err != nil {
			return err
		}
		n.setReceivingRates(received)
	}
	n.setSendingRates()
	found := n.cluster().Network(nil)
	for range maxTests {
		round := found.NextRound()
		if round == nil {
			break
		}
		if _, err := n.measureRound(ctx, round); err != nil {
			return err
		}
		found = n.cluster().Network(nil)
	}
	for group, uplink := range found.Uplinks {
		for _, host := range uplink.Hosts {
			for _, i := range n.places.workers[host] {
				n.Workers[i].Limits.Uplink = &resultfile.Uplink{Group: group + 1, Rate: uplink.Rate()}
			}
		}
	}
	return nil
}

func (n *network) measureRound(ctx context.Context, round fabric.Round) ([]reception, error) {
	n.rounds++
	senderOf := map[int]int{}
	for _, path := range round {
		for _, i := range n.places.workers[path.To] {
			senderOf[i] = n.places.counterpart(i, int(path.From))
		}
	}
	received, err := n.flood(ctx, func(i int) []int {
		if from, receives := senderOf[i]; receives {
			return []int{from}
		}
		return nil
	}, false)
	if err != nil {
		return nil, err
	}
	for i, from := range senderOf {
		limits := &n.Workers[i].Limits
		limits.Paths = append(limits.Paths, resultfile.PathLimit{
			From: n.Workers[from].IPs[0].String(), Rate: received[i].Rate, Round: n.rounds,
			CPUBound: received[i].CPUBound || received[from].CPUBound, Networks: received[i].Networks,
		})
	}
	return received, nil
}

// setSendingRates divides each host's sending rate among its workers.
func (n *network) setSendingRates() {
	for host, link := range n.cluster().Network(nil).Links {
		workers := n.places.workers[host]
		for _, i := range workers {
			n.Workers[i].Limits.TCPSend = link.Send / float64(len(workers))
		}
	}
}

// measureTransports measures the shuffle's own code. A transport that does not work is an error if it is the only one
// that is needed, or if none works. Otherwise it draws a warning.
func (n *network) measureTransports(ctx context.Context) error {
	for _, transport := range netshuffle.AllTransports() {
		err := n.Broken[transport]
		if err == nil && transport != netshuffle.TCP {
			err = n.measureTransport(ctx, transport)
		}
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s does not work between the workers: %w", strings.ToUpper(string(transport)), err)
		n.Broken[transport] = err
		isFatal := slices.Equal(n.Needed, []netshuffle.Transport{transport}) ||
			len(n.Broken) == len(netshuffle.AllTransports())
		if isFatal || ctx.Err() != nil || n.LostAgent() {
			return err
		}
		n.Note("warning: " + err.Error())
	}
	// Cores may be full for other reasons, but a transport that costs more would not then be as fast as TCP.
	const faster = 1.1
	for i := range n.Workers {
		l := &n.Workers[i].Limits
		l.LinkCPUBound = l.LinkCPUBound && l.TCP > faster*max(l.TLS, l.QUIC)
	}
	return nil
}

func (n *network) measureTransport(ctx context.Context, transport netshuffle.Transport) error {
	// spareTimeout is how long peers have to answer on a transport that no trial needs.
	const spareTimeout = 2 * time.Second
	timeout := n.Timeout
	if !slices.Contains(n.Needed, transport) {
		timeout = min(timeout, spareTimeout)
	}
	addresses, err := ask(ctx, n.Group, listenMethod, func(i int) listenRequest {
		return listenRequest{n.Workers[i].Share, transport, n.Token, len(n.Workers)}
	})
	if err != nil {
		return err
	}
	peersOf := n.places.peersOf
	if !n.LeavesOut { // a trial will need every host, whatever TCP can do
		peersOf = placesOf(n.cluster().Nodes).peersOf
	}
	_, err = ask(ctx, n.Group, greetMethod, func(i int) greetRequest {
		request := greetRequest{Timeout: timeout}
		for _, peer := range peersOf(i) {
			request.Peers = append(request.Peers, addresses[peer])
		}
		return request
	})
	if err != nil {
		return err
	}
	e := n.effort
	e.longest = e.first
	measured, err := e.repeat(func(duration time.Duration) ([]float64, error) {
		return ask(ctx, n.Group, receiveMethod, func(int) time.Duration { return duration })
	})
	if err != nil {
		return err
	}
	for i, rate := range measured.last() {
		*n.Workers[i].Limits.Transport(string(transport)) = rate
	}
	return nil
}

// hangUp ends the traffic, which would otherwise take the link from whatever comes next.
func (n *network) hangUp(ctx context.Context) error {
	_, err := ask(ctx, n.Group, hangUpMethod, func(int) call.None { return call.None{} })
	return err
}
