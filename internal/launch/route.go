package launch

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
	"syscall"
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

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// route is one way from a host to the launcher.
type route struct {
	// Master is the launcher's end, and From the host's.
	Master, From netip.Addr
}

// reachMethod tries the launcher's addresses, and returns the routes that work, the best first.
const reachMethod Method[reachRequest, []route] = "reach"

type reachRequest struct {
	Token      auth.Token
	Candidates []netip.AddrPort
	Patience   time.Duration
}

// beaconAddress is where an agent that has lost its connection asks whether the launcher is still there, and for how
// long it then waits for a successor. An agent on the launcher's own host has none.
type beaconAddress struct {
	Token    auth.Token
	Address  netip.AddrPort
	Patience time.Duration
}

// beaconMethod gives an agent the beacon's address.
const beaconMethod Method[beaconAddress, None] = "beacon"

// awaitEnd returns when the launcher has ended, or patience or ctx has. Silence may be a broken network.
func (b beaconAddress) awaitEnd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, b.Patience)
	defer cancel()
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{Timeout: beaconHandshake / 5}, Config: b.Token.ClientTLS(beaconProtocol),
	}
	for b.Address.IsValid() && ctx.Err() == nil {
		conn, err := dialer.DialContext(ctx, "tcp", b.Address.String())
		if err == nil {
			_ = conn.Close() // nothing was sent
		}
		err = auth.Explain(err)
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, auth.ErrWrongToken) {
			return
		}
		select {
		case <-time.After(beatInterval):
		case <-ctx.Done():
		}
	}
}

// findRoutes finds the address by which each agent's worker reaches the master.
func (c *Cluster) findRoutes(ctx context.Context) error {
	if c.IsLocal() {
		for _, a := range c.Agents {
			a.route = route{Master: loopback, From: loopback}
		}
		return nil
	}
	b, err := newBeacon(c.Token, netip.Addr{})
	if err != nil {
		return err
	}
	request := reachRequest{Token: c.Token, Candidates: b.candidates, Patience: c.WorkerTimeout}
	offers := make([][]route, len(c.Agents))
	forEach(c.Agents, func(i int, a *Agent) (err error) {
		offers[i], err = reachMethod.Call(ctx, a, request)
		return err
	})
	c.closeBeacon = sync.OnceValue(b.close)
	if c.Failures() != nil {
		return nil
	}
	chosen := chooseRoutes(offers)
	forEach(c.Agents, func(i int, a *Agent) error {
		a.route = chosen[i]
		// The launcher may take its own patience to notice the loss, and the join timeout to get through.
		patience := c.JoinTimeout + silenceFactor*c.WorkerTimeout
		a.beacon = beaconAddress{c.Token, netip.AddrPortFrom(a.route.Master, b.candidates[0].Port()), patience}
		_, err := beaconMethod.Call(ctx, a, a.beacon)
		return err
	})
	return nil
}

// chooseRoutes picks one of each agent's routes. Workers serve on the address from which they
// reach the master, so all take the same network if there is one that all can use.
func chooseRoutes(offers [][]route) []route {
	for _, preferred := range offers[0] {
		var chosen []route
		for _, routes := range offers {
			if i := slices.IndexFunc(routes, func(r route) bool { return r.Master == preferred.Master }); i >= 0 {
				chosen = append(chosen, routes[i])
			}
		}
		if len(chosen) == len(offers) {
			return chosen
		}
	}
	chosen := make([]route, len(offers))
	for i, routes := range offers {
		chosen[i] = routes[0]
	}
	return chosen
}

// beacon is a port on which agents find out which of the launcher's addresses they can reach, and whether it still
// runs. It shows the token, so another host that has one of those addresses is not taken for the launcher.
type beacon struct {
	// candidates are this host's addresses, the likeliest first.
	candidates []netip.AddrPort

	listener net.Listener
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

// newBeacon listens on a free port of the given IP, or of every interface if that is not valid.
func newBeacon(token auth.Token, ip netip.Addr) (*beacon, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip.AsSlice()})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &beacon{listener: listener, stop: stop}
	ips := []netip.Addr{ip}
	if !ip.IsValid() {
		ips = protocol.Addresses()
	}
	for _, ip := range ips {
		b.candidates = append(b.candidates, netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)))
	}
	b.serving.Go(func() { b.accept(ctx, token.ServerTLS(beaconProtocol)) })
	return b, nil
}

func (b *beacon) accept(ctx context.Context, config *tls.Config) {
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

func (b *beacon) close() error {
	b.stop()
	defer b.serving.Wait()
	return b.listener.Close()
}

func reach(ctx context.Context, r reachRequest) ([]route, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	routes, failures := make([]route, len(r.Candidates)), make([]string, len(r.Candidates))
	var dials sync.WaitGroup
	for i, candidate := range r.Candidates {
		dials.Go(func() {
			dialer := tls.Dialer{Config: r.Token.ClientTLS(beaconProtocol)}
			conn, err := dialer.DialContext(ctx, "tcp", candidate.String())
			if err != nil {
				failures[i] = err.Error()
				return
			}
			from := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
			routes[i] = route{Master: candidate.Addr(), From: from}
			_ = conn.Close() // nothing was sent
			time.AfterFunc(lateRoute, cancel)
		})
	}
	dials.Wait()
	routes = slices.DeleteFunc(routes, func(r route) bool { return !r.Master.IsValid() })
	if len(routes) == 0 {
		return nil, fmt.Errorf("cannot connect back to the launching host (%s); "+
			"open TCP to it, or launch from one of the hosts", strings.Join(failures[:min(len(failures), 3)], "; "))
	}
	return preferRoute(routes, launcherHint()), nil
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
func preferRoute(routes []route, master netip.Addr) []route {
	i := slices.IndexFunc(routes, func(r route) bool { return r.Master == master })
	if i < 0 || master.IsLoopback() {
		return routes
	}
	return slices.Concat(routes[i:i+1], routes[:i], routes[i+1:])
}
