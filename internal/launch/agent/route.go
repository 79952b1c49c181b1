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
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/internal/launch/call"
)

const (
	beaconProtocol = "dsort-beacon/1"
	// Once a route has answered, the others have lateRoute to do so. A likelier one has lateLikelierRoute, since a
	// busy host that gave up on it would be left with an address that its peers cannot reach, such as loopback.
	lateRoute         = 300 * time.Millisecond
	lateLikelierRoute = 3 * time.Second
)

// beacon is a port on which agents find out which of a host's addresses they can reach. It proves that it has the
// token, so another host that has one of those addresses is not taken for this one.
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
		ips = prefer(hostaddr.All(), loginAddress())
	}
	for _, ip := range ips {
		b.candidates = append(b.candidates, netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)))
	}
	b.serving.Go(func() {
		// The handshake is the whole exchange, and the agent that dials reports any failure.
		hangUp := func(conn *tls.Conn) { _ = conn.NetConn().Close() }
		auth.Accept(ctx, listener, token.ServerTLS(beaconProtocol), hangUp, func(error) {})
	})
	return b, nil
}

func (a *agent) openBeacon(_ context.Context, token auth.Token) (_ []netip.AddrPort, err error) {
	if err := a.closeBeacon(); err != nil || token == "" {
		return nil, err
	}
	if a.beacon, err = newBeacon(token, netip.Addr{}); err != nil {
		return nil, err
	}
	return a.beacon.candidates, nil
}

func (a *agent) closeBeacon() error {
	b := a.beacon
	if b == nil {
		return nil
	}
	a.beacon = nil
	return b.close()
}

func (b *beacon) close() error {
	b.stop()
	defer b.serving.Wait()
	return b.listener.Close()
}

func reach(ctx context.Context, r call.ReachRequest) ([]call.Route, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	routes := make([]call.Route, len(r.Candidates))
	failures := make([]string, len(r.Candidates))
	var dials sync.WaitGroup
	for i, candidate := range r.Candidates {
		dials.Go(func() {
			conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", candidate.String())
			if err != nil {
				failures[i] = err.Error()
				return
			}
			defer func() { _ = conn.Close() }() // the handshake is the whole exchange
			if err := tls.Client(conn, r.Token.ClientTLS(beaconProtocol)).HandshakeContext(ctx); err != nil {
				failures[i] = err.Error()
				if ctx.Err() != nil { // the handshake is the first to fill a packet
					failures[i] = fmt.Sprintf("%v answers, but full-size packets do not pass: check the MTU", candidate)
				}
				return
			}
			routes[i] = call.Route{To: candidate.Addr(), From: protocol.IPOf(conn.LocalAddr())}
			if i == 0 {
				time.AfterFunc(lateRoute, cancel)
			} else {
				time.AfterFunc(lateLikelierRoute, cancel)
			}
		})
	}
	dials.Wait()
	routes = slices.DeleteFunc(routes, func(r call.Route) bool { return !r.To.IsValid() })
	if len(routes) == 0 {
		return nil, errors.New(strings.Join(failures[:min(len(failures), 3)], "; "))
	}
	return routes, nil
}

// loginAddress returns this host's address on the network that the user has named it on, if that can be told.
func loginAddress() netip.Addr {
	if ends := strings.Fields(os.Getenv("SSH_CONNECTION")); len(ends) == 4 && os.Getenv("SLURM_STEP_ID") == "" {
		ip, _ := netip.ParseAddr(ends[2]) // a failure leaves ip invalid
		return ip.Unmap()
	}
	launcher, err := netip.ParseAddr(os.Getenv("SLURM_LAUNCH_NODE_IPADDR"))
	if err != nil {
		return netip.Addr{}
	}
	// Connecting a UDP socket looks the route up, and sends nothing.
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
