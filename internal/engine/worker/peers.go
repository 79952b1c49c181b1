package worker

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/internal/measure/hostinfo"
)

// noticeMargin lets the master find a silent worker before its peers complain of it.
const noticeMargin = 2 * time.Second

// listen starts serving runs. It returns the address for peers, and the IPs of the interfaces in use.
// An incarnation that listens again keeps its port.
func (in *incarnation) listen() (address string, ips []netip.Addr, err error) {
	listenHost, port, err := net.SplitHostPort(cmp.Or(in.Listen, ":0"))
	if err != nil {
		return "", nil, err
	}
	if in.node != nil {
		port = strconv.Itoa(in.node.Port())
	}
	if ips, err = in.shuffleIPs(); err != nil {
		return "", nil, err
	}
	advertised := in.Advertise
	switch given, notIP := netip.ParseAddr(listenHost); {
	case notIP == nil && !given.IsUnspecified():
		ips = []netip.Addr{given}
	case notIP != nil && listenHost != "":
		advertised = cmp.Or(advertised, listenHost)
	case listenHost == "" && in.Advertise == "" && (in.welcome.Loopback || !ips[0].IsLoopback()):
		// In the other cases the node listens on every interface, since peers will come by another address.
		listenHost = hostaddr.ListenHost(ips)
	}
	node, err := in.startNode(peers.Options{
		Listen: net.JoinHostPort(listenHost, port), Token: in.Token, Store: in.site.Store,
		Compression: string(in.welcome.Compress),
		Budget:      in.site.Budget, Peers: max(in.welcome.Workers-1, 1), RecordSize: in.runner.RecordSize(),
		LinkSpeed: hostinfo.Describe(ips...).LinkSpeed, IdleTimeout: 2 * in.welcome.Timeout,
	})
	if err != nil {
		return "", nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.node = node
	if advertised != "" {
		return net.JoinHostPort(advertised, strconv.Itoa(node.Port())), ips[:1], nil
	}
	return hostaddr.PeerAddress(ips, node.Port()), ips, nil
}

// shuffleIPs returns the addresses on the worker's own networks, or else on the job's, or else the one from which
// it reached the master.
func (in *incarnation) shuffleIPs() ([]netip.Addr, error) {
	for _, networks := range [][]string{in.Networks, in.welcome.Networks} {
		if ips, err := hostaddr.On(networks); len(ips) > 0 || err != nil {
			return ips, err
		}
	}
	return []netip.Addr{in.conn.LocalIP()}, nil
}

// learnPeers returns the peers' addresses by worker, and drops the connections to incarnations that have ended.
func (in *incarnation) learnPeers(roster []protocol.Peer) []string {
	if in.node == nil || len(roster) == 0 {
		return nil
	}
	addresses := make([]string, len(roster))
	masterIP := in.conn.RemoteIP()
	for i := range roster {
		// A peer that reached the master by loopback is on the master's host.
		at, err := netip.ParseAddrPort(roster[i].Address)
		if err == nil && at.Addr().IsLoopback() && !masterIP.IsLoopback() {
			roster[i].Address = netip.AddrPortFrom(masterIP, at.Port()).String()
		}
		addresses[i] = roster[i].Address
	}
	// The new addresses come first, so that no fetch dials an incarnation that has just been forgotten.
	in.exchange.SetPeers(addresses)
	for i, old := range in.roster {
		if old.Address != "" && (i >= len(roster) || old != roster[i]) {
			in.node.Forget(old.Address)
		}
	}
	in.roster = roster
	return addresses
}

// locateRuns tells the exchange where the runs are now.
func (in *incarnation) locateRuns(runs *protocol.Runs) {
	in.learnPeers(runs.Peers)
	holders := make(map[int]exchange.Holder, len(runs.Holders))
	for index, h := range runs.Holders {
		holders[index] = exchange.Holder{Worker: exchange.WorkerID(h.Worker), Attempt: runstore.AttemptID(h.Attempt)}
	}
	in.exchange.SetHolders(holders)
}

// startCheck tries some peers in the background, in place of any earlier round.
func (in *incarnation) startCheck(check *protocol.Check) {
	in.stopCheck()
	ctx, cancel := context.WithCancel(in.working)
	in.stopCheck = cancel
	addresses := in.learnPeers(check.Peers)
	in.tasks.Go(func() {
		answer := &protocol.Checked{Round: check.Round}
		if err := peers.Check(ctx, in.node, addresses, int(in.self), in.welcome.Timeout+noticeMargin); err != nil {
			answer.Error = err.Error()
		}
		if ctx.Err() == nil {
			in.handle(func(m *machine) { m.tell(protocol.Report{Checked: answer}) })
		}
	})
}
