package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// checkedPeers is enough to find a closed port or a parted network. To try them all would take a handshake for
	// each pair of workers before any work, and most of those links would be closed again before their first use.
	checkedPeers = 16
	// noticeMargin lets the master find a silent worker before its peers complain of it.
	noticeMargin = 2 * time.Second
)

// listen starts serving runs. It returns the address for peers, and the IPs of the interfaces in use.
// A life that listens again keeps its port.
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
		// Otherwise it takes every interface, since peers will come by another address than this one.
		listenHost = protocol.ListenHost(ips)
	}
	recordSize := in.runner.RecordSize()
	if recordSize == 1 {
		recordSize = 0
	}
	node, err := netshuffle.Listen(netshuffle.Options{
		Listen: net.JoinHostPort(listenHost, port), Token: string(in.Token), Store: servedStore{in.site.Store},
		Transport: in.welcome.Transport, Compression: in.welcome.Compress, RecordSize: recordSize,
		Memory: in.site.Budget.Network(), Peers: max(in.welcome.Workers-1, 1), Threads: in.site.Budget.UsableThreads(),
		LinkSpeed: hostinfo.Describe(ips...).LinkSpeed, IdleTimeout: 2 * in.welcome.Timeout, Warn: in.Note,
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
	return protocol.PeerAddress(ips, node.Port()), ips, nil
}

// shuffleIPs returns the addresses on the worker's own networks, or else on the job's, or else the one from which
// it reached the master.
func (in *incarnation) shuffleIPs() ([]netip.Addr, error) {
	for _, networks := range [][]string{in.Networks, in.welcome.Networks} {
		if ips, err := protocol.AddressesOn(networks); len(ips) > 0 || err != nil {
			return ips, err
		}
	}
	return []netip.Addr{in.conn.LocalIP()}, nil
}

// learnPeers returns the peers' addresses by worker, and drops connections to lives that have ended.
func (in *incarnation) learnPeers(peers []protocol.Peer) []string {
	if in.node == nil || len(peers) == 0 {
		return nil
	}
	addresses := make([]string, len(peers))
	masterIP := in.conn.RemoteIP()
	for i := range peers {
		// A peer that reached the master by loopback is on the master's host.
		at, err := netip.ParseAddrPort(peers[i].Address)
		if err == nil && at.Addr().IsLoopback() && !masterIP.IsLoopback() {
			peers[i].Address = netip.AddrPortFrom(masterIP, at.Port()).String()
		}
		addresses[i] = peers[i].Address
	}
	// The new addresses come first, so that no fetch dials a life that has just been forgotten.
	in.exchange.SetPeers(addresses)
	for i, old := range in.peers {
		if old.Address != "" && (i >= len(peers) || old != peers[i]) {
			in.node.Forget(old.Address)
		}
	}
	in.peers = peers
	return addresses
}

// peersToCheck returns the next peers after self that are present, so that every worker is tried by as many.
func peersToCheck(addresses []string, self int) (peers []string) {
	for i := 1; i < len(addresses) && len(peers) < checkedPeers; i++ {
		if address := addresses[(self+i)%len(addresses)]; address != "" {
			peers = append(peers, address)
		}
	}
	return peers
}

// startCheck tries some peers in the background, in place of any earlier round.
func (in *incarnation) startCheck(check *protocol.Check) {
	in.stopCheck()
	ctx, cancel := context.WithCancel(in.working)
	in.stopCheck = cancel
	peers := peersToCheck(in.learnPeers(check.Peers), int(in.self))
	in.tasks.Go(func() {
		answer := &protocol.Checked{Round: check.Round}
		err := parallel.Each(ctx, checkedPeers, len(peers), func(_, i int) error { return in.ping(ctx, peers[i]) })
		if err != nil {
			answer.Error = err.Error()
		}
		if ctx.Err() == nil {
			in.handle(func(m *machine) { m.tell(protocol.Report{Checked: answer}) })
		}
	})
}

func (in *incarnation) ping(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, in.welcome.Timeout+noticeMargin)
	defer cancel()
	hint := "open that TCP port"
	if in.welcome.Transport == netshuffle.QUIC {
		hint = "open that UDP port, or use --transport tls"
	}
	failure := fmt.Errorf("no answer from peer %s; %s", address, hint)
	for {
		err := in.node.Ping(ctx, address)
		if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			failure = err
		}
		if !parallel.Pause(ctx, maxRedialPause) {
			return failure
		}
	}
}
