package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/protocol"
)

const (
	beaconProtocol = "dsort-beacon/1"
	// lateRoute is how much longer than the first route the others may take to answer.
	lateRoute       = 300 * time.Millisecond
	beaconHandshake = 10 * time.Second
	maxHandshakes   = 256
)

// Beacon is a port on which agents find out which of the launcher's addresses they can reach. It
// shows the token, so another host that has one of those addresses is not taken for the launcher.
type Beacon struct {
	// Candidates are this host's addresses, the likeliest first.
	Candidates []netip.AddrPort

	listener net.Listener
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

// NewBeacon listens on a free port of the given IP, or of every interface if that is not valid.
func NewBeacon(token auth.Token, ip netip.Addr) (*Beacon, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice()})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &Beacon{listener: listener, stop: stop}
	ips := []netip.Addr{ip}
	if !ip.IsValid() {
		ips = protocol.Addresses()
	}
	for _, ip := range ips {
		b.Candidates = append(b.Candidates, netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)))
	}
	b.serving.Go(func() { b.accept(ctx, token.ServerTLS(beaconProtocol)) })
	return b, nil
}

func (b *Beacon) accept(ctx context.Context, config *tls.Config) {
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		socket, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(beatInterval) // out of descriptors, until some handshakes end
			continue
		}
		handshakes <- struct{}{}
		b.serving.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, beaconHandshake)
			defer cancel()
			// It is the agent that reports a failure.
			_ = tls.Server(socket, config).HandshakeContext(ctx)
			_ = socket.Close()
			<-handshakes
		})
	}
}

// Close stops listening.
func (b *Beacon) Close() error {
	b.stop()
	defer b.serving.Wait()
	return b.listener.Close()
}

// reach returns the routes that work, the best first.
func (a *agent) reach(ctx context.Context, r Reach) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	routes, failures := make([]Route, len(r.Candidates)), make([]string, len(r.Candidates))
	var dials sync.WaitGroup
	for i, candidate := range r.Candidates {
		dials.Go(func() {
			dialer := tls.Dialer{Config: a.token.ClientTLS(beaconProtocol)}
			conn, err := dialer.DialContext(ctx, "tcp", candidate.String())
			if err != nil {
				failures[i] = err.Error()
				return
			}
			from := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
			routes[i] = Route{Master: candidate.Addr(), From: from, Shuffle: from}
			_ = conn.Close() // nothing was sent
			time.AfterFunc(lateRoute, cancel)
		})
	}
	dials.Wait()
	if routes = slices.DeleteFunc(routes, func(r Route) bool { return !r.Master.IsValid() }); len(routes) == 0 {
		return Answer{}, fmt.Errorf("cannot connect back to the launching host (%s); open TCP to it, or launch from one of the hosts",
			strings.Join(failures[:min(len(failures), 3)], "; "))
	}
	if a.space.Network != "" {
		ip, err := protocol.AddressOn(a.space.Network)
		if err != nil {
			return Answer{}, err
		}
		for i := range routes {
			routes[i].Shuffle = ip
		}
	}
	return Answer{Routes: preferRoute(routes, launcherHint())}, nil
}

// launcherHint returns the address that the login came from, and so the network that the user
// named the host on. Behind a jump host it is not the launcher's, so it is never dialled.
func launcherHint() netip.Addr {
	client, _, _ := strings.Cut(os.Getenv("SSH_CONNECTION"), " ")
	if client == "" {
		client = os.Getenv("SLURM_LAUNCH_NODE_IPADDR")
	}
	ip, _ := netip.ParseAddr(client) // no hint is an invalid one
	return ip.Unmap()
}

// preferRoute moves the route to master to the front, unless other hosts could not use it.
func preferRoute(routes []Route, master netip.Addr) []Route {
	i := slices.IndexFunc(routes, func(r Route) bool { return r.Master == master })
	if i < 0 || master.IsLoopback() {
		return routes
	}
	return slices.Concat(routes[i:i+1], routes[:i], routes[i+1:])
}
