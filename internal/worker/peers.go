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

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// pingsAtOnce bounds the handshakes that one worker has under way.
	pingsAtOnce = 32
	// noticeMargin lets the master find a silent worker before its peers complain of it.
	noticeMargin = 2 * time.Second
)

// listen starts serving runs. It returns the address for peers, and the IP of the interface in use.
func (l *life) listen() (address string, ip netip.Addr, err error) {
	listenHost, port, err := net.SplitHostPort(cmp.Or(l.Listen, ":0"))
	if err != nil {
		return "", ip, err
	}
	ip = l.conn.LocalIP()
	if network := cmp.Or(l.Network, l.welcome.Network); network != "" {
		if ip, err = protocol.AddressOn(network); err != nil {
			return "", ip, err
		}
	}
	advertised := ip.String()
	switch given, notIP := netip.ParseAddr(listenHost); {
	case notIP == nil && !given.IsUnspecified():
		ip, advertised = given, listenHost
	case notIP != nil && listenHost != "":
		advertised = listenHost
	case listenHost == "" && l.Advertise == "" && (l.welcome.Loopback || !ip.IsLoopback()):
		// Otherwise it takes every interface, since peers will come by another address than this one.
		listenHost = advertised
	}
	recordSize := l.runner.RecordSize()
	if recordSize == 1 {
		recordSize = 0
	}
	node, err := netshuffle.Listen(netshuffle.Options{
		Listen: net.JoinHostPort(listenHost, port), Token: string(l.Token), Store: l.site.Store,
		Transport: l.welcome.Transport, Compression: l.welcome.Compress, RecordSize: recordSize,
		Memory: l.site.Budget.Network(), Peers: max(l.welcome.Workers-1, 1), Threads: l.site.Budget.UsableThreads(),
		IdleTimeout: 2 * l.welcome.Timeout, Warn: l.Note,
	})
	if err != nil {
		return "", ip, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.node = node
	return net.JoinHostPort(cmp.Or(l.Advertise, advertised), strconv.Itoa(node.Port())), ip, nil
}

// learnPeers returns the peers' addresses by worker, and drops connections to lives that have ended.
func (l *life) learnPeers(peers []protocol.Peer) []string {
	if l.node == nil || len(peers) == 0 {
		return nil
	}
	addresses := make([]string, len(peers))
	masterIP := l.conn.RemoteIP()
	for i := range peers {
		// A peer that reached the master by loopback is on the master's host.
		at, err := netip.ParseAddrPort(peers[i].Address)
		if err == nil && at.Addr().IsLoopback() && !masterIP.IsLoopback() {
			peers[i].Address = netip.AddrPortFrom(masterIP, at.Port()).String()
		}
		addresses[i] = peers[i].Address
	}
	// The new addresses come first, so that no fetch dials a life that has just been forgotten.
	l.exchange.SetPeers(addresses)
	for i, old := range l.peers {
		if old.Address != "" && (i >= len(peers) || old != peers[i]) {
			l.node.Forget(old.Address)
		}
	}
	l.peers = peers
	return addresses
}

// checkPeers tries every peer, starting with the next one so that none is everyone's first.
func (l *life) checkPeers(ctx context.Context, round int, addresses []string) {
	err := parallel.Each(ctx, pingsAtOnce, len(addresses)-1, func(_, i int) error {
		if address := addresses[(int(l.self)+1+i)%len(addresses)]; address != "" {
			return l.ping(ctx, address)
		}
		return nil
	})
	answer := protocol.Checked{Round: round}
	if err != nil {
		answer.Error = err.Error()
	}
	if ctx.Err() == nil {
		l.tell(protocol.Report{Checked: &answer})
	}
}

func (l *life) ping(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, l.welcome.Timeout+noticeMargin)
	defer cancel()
	hint := "open that TCP port"
	if l.welcome.Transport == netshuffle.QUIC {
		hint = "open that UDP port, or use --transport tcp"
	}
	failure := fmt.Errorf("no answer from peer %s; %s", address, hint)
	for {
		err := l.node.Ping(ctx, address)
		if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			failure = err
		}
		select {
		case <-time.After(maxRedialPause):
		case <-ctx.Done():
			return failure
		}
	}
}
