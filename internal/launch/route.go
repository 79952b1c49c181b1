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
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
)

const (
	beaconProtocol = "dsort-beacon/1"
	// lateRoute is how much longer than the first route the others may take to answer.
	lateRoute = 300 * time.Millisecond
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// route is one way from a host to the first host.
type route struct{ To, From netip.Addr }

const (
	// beaconMethod opens a beacon in place of any other, and returns its addresses. Without a token it opens none.
	beaconMethod Method[auth.Token, []netip.AddrPort] = "beacon"
	// reachMethod tries a beacon's addresses, and returns the routes that work, the best first.
	reachMethod Method[reachRequest, []route] = "reach"
)

type reachRequest struct {
	Token      auth.Token
	Candidates []netip.AddrPort
	Patience   time.Duration
}

// findAddresses finds the address on which each agent's worker serves its peers.
func (c *Cluster) findAddresses(ctx context.Context) {
	for _, a := range c.Agents {
		a.address = append(slices.Clone(a.OnNetworks), loopback)[0]
	}
	first := c.Agents[0]
	if c.IsLocal() || len(first.OnNetworks) > 0 || first.failure != nil {
		return
	}
	request := reachRequest{Token: c.Token, Patience: c.WorkerTimeout}
	if request.Candidates, first.failure = beaconMethod.Call(ctx, first, c.Token); first.failure != nil {
		return
	}
	offers := make([][]route, len(c.Agents))
	forEach(c.Agents, func(i int, a *Agent) (err error) {
		if offers[i], err = reachMethod.Call(ctx, a, request); IsReported(err) {
			return fmt.Errorf("cannot connect to %s (%w); open TCP and UDP between the hosts, or name a --network",
				first.Host.Name, err)
		}
		return err
	})
	if c.Failures() != nil {
		return
	}
	for i, chosen := range chooseRoutes(offers) {
		c.Agents[i].address = chosen.From
	}
	_, first.failure = beaconMethod.Call(ctx, first, "")
}

// chooseRoutes picks one of each agent's routes. All take the same network if there is one that all can use.
func chooseRoutes(offers [][]route) []route {
	for _, preferred := range offers[0] {
		var chosen []route
		for _, routes := range offers {
			if i := slices.IndexFunc(routes, func(r route) bool { return r.To == preferred.To }); i >= 0 {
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

// beacon is a port on which agents find out which of a host's addresses they can reach. It shows the token, so
// another host that has one of those addresses is not taken for this one.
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
		ips = prefer(protocol.Addresses(), loginAddress())
	}
	for _, ip := range ips {
		b.candidates = append(b.candidates, netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)))
	}
	b.serving.Go(func() {
		// The handshake is all that there is to say, and it is the agent that reports a failure.
		hangUp := func(conn *tls.Conn) { _ = conn.NetConn().Close() }
		protocol.Accept(ctx, listener, token.ServerTLS(beaconProtocol), hangUp, func(error) {})
	})
	return b, nil
}

func (s *server) openBeacon(_ context.Context, token auth.Token) (_ []netip.AddrPort, err error) {
	if s.beacon != nil {
		err, s.beacon = s.beacon.close(), nil
	}
	if err != nil || token == "" {
		return nil, err
	}
	if s.beacon, err = newBeacon(token, netip.Addr{}); err != nil {
		return nil, err
	}
	return s.beacon.candidates, nil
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
			routes[i] = route{To: candidate.Addr(), From: protocol.IPOf(conn.LocalAddr())}
			_ = conn.Close() // nothing was sent
			time.AfterFunc(lateRoute, cancel)
		})
	}
	dials.Wait()
	routes = slices.DeleteFunc(routes, func(r route) bool { return !r.To.IsValid() })
	if len(routes) == 0 {
		return nil, errors.New(strings.Join(failures[:min(len(failures), 3)], "; "))
	}
	return routes, nil
}

// loginAddress returns this host's address on the network that the user has named it on, if that can be told.
func loginAddress() netip.Addr {
	if ends := strings.Fields(os.Getenv("SSH_CONNECTION")); len(ends) == 4 && os.Getenv("SLURM_STEP_ID") == "" {
		ip, _ := netip.ParseAddr(ends[2]) // no address is an invalid one
		return ip.Unmap()
	}
	launcher, err := netip.ParseAddr(os.Getenv("SLURM_LAUNCH_NODE_IPADDR"))
	if err != nil {
		return netip.Addr{}
	}
	// This looks the route up, and sends nothing.
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(launcher, 9)))
	if err != nil {
		return netip.Addr{}
	}
	defer func() { _ = conn.Close() }() // nothing was sent
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

// prefer moves an address to the front, unless other hosts could not use it.
func prefer(ips []netip.Addr, ip netip.Addr) []netip.Addr {
	i := slices.Index(ips, ip)
	if i < 0 || ip.IsLoopback() {
		return ips
	}
	return slices.Concat(ips[i:i+1], ips[:i], ips[i+1:])
}
