package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/netprobe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// connectsAtOnce lets a host that is cut off from 1,000 others find that out in 20 s.
const connectsAtOnce = 256

// sockets is a worker's endpoints, one on each of its networks. In a request, a peer is its address on each of them.
type sockets struct {
	host       resultfile.Host
	endpoints  []*netprobe.Endpoint
	interfaces []net.Interface
}

type openRequest struct {
	IPs []netip.Addr
	Key netprobe.Key
}

// opened is a worker's ports on each network, and the errors that its cards have counted so far.
type opened struct {
	Ports  []netprobe.Ports
	Errors resultfile.LinkErrors
}

func (a *Agent) open(_ context.Context, request openRequest) (o opened, _ error) {
	if err := a.Close(); err != nil {
		return o, err
	}
	s := &sockets{host: hostinfo.Describe(request.IPs...)}
	a.sockets = s
	for _, ip := range request.IPs {
		endpoint, err := netprobe.Listen(ip, request.Key)
		if err != nil {
			return o, err
		}
		var own net.Interface
		if found := hostinfo.InterfacesWith(ip); len(found) > 0 {
			own = found[0]
		}
		s.endpoints = append(s.endpoints, endpoint)
		s.interfaces = append(s.interfaces, own)
		o.Ports = append(o.Ports, endpoint.Ports())
		damaged, changes := netprobe.CardErrors(os.DirFS("/sys"), own.Name)
		o.Errors.DamagedFrames += damaged
		o.Errors.CarrierChanges += changes
	}
	return o, nil
}

func (s *sockets) close() (err error) {
	if s == nil {
		return nil
	}
	for _, endpoint := range s.endpoints {
		err = errors.Join(err, endpoint.Close())
	}
	return err
}

// connect tries each peer on each network, and returns the connections that did not work.
func (a *Agent) connect(ctx context.Context, peers [][]netip.AddrPort) ([]resultfile.Obstacle, error) {
	s := a.sockets
	if s == nil {
		return nil, errRestarted
	}
	found := make([]resultfile.Obstacle, len(peers)*len(s.endpoints))
	err := parallel.Each(ctx, min(connectsAtOnce, len(found)), len(found), func(_, i int) error {
		peer, network := peers[i/len(s.endpoints)], i%len(s.endpoints)
		if reach := s.endpoints[network].Connect(ctx, peer[network%len(peer)]); reach != netprobe.Open {
			found[i] = resultfile.Obstacle{
				To: peer[0].Addr().String(), Via: s.interfaces[network].Name, FullSize: reach == netprobe.SmallOnly,
			}
		}
		return nil
	})
	return slices.DeleteFunc(found, func(o resultfile.Obstacle) bool { return o.To == "" }), err
}

type sendRequest struct {
	Self  netprobe.Sender
	Peers [][]netip.AddrPort
	// Each is the number of small packets for each peer and network.
	Each int
}

func (a *Agent) send(ctx context.Context, request sendRequest) (call.None, error) {
	// flightTime is how long the last packet may take to arrive.
	const flightTime = 100 * time.Millisecond
	s := a.sockets
	if s == nil {
		return call.None{}, errRestarted
	}
	for network, endpoint := range s.endpoints {
		var peers []netip.AddrPort
		for _, peer := range request.Peers {
			peers = append(peers, peer[network%len(peer)])
		}
		if err := endpoint.Send(ctx, request.Self, peers, request.Each, s.interfaces[network].MTU); err != nil {
			return call.None{}, err
		}
	}
	parallel.Pause(ctx, flightTime)
	return call.None{}, nil
}

// sender is a worker that has sent packets to this one.
type sender struct {
	Number  netprobe.Sender
	Address netip.Addr
}

type countRequest struct {
	Senders []sender
	Each    int
}

// count returns what has come of the senders' packets. One that this host had no room for has crossed the network, and
// so counts as having arrived.
func (a *Agent) count(_ context.Context, request countRequest) (all []resultfile.Arrivals, _ error) {
	s := a.sockets
	if s == nil {
		return nil, errRestarted
	}
	for network, endpoint := range s.endpoints {
		overflowed := endpoint.Overflowed()
		for _, from := range request.Senders {
			tally := endpoint.Arrived(from.Number)
			all = append(all, resultfile.Arrivals{
				From: from.Address.String(), Via: s.interfaces[network].Name,
				Sent: request.Each, Arrived: min(tally.Small+overflowed, request.Each),
				NoFullSize: tally.FullSize+overflowed == 0,
			})
		}
	}
	return all, nil
}

type floodRequest struct {
	// Peers may be empty, for a worker that only sends or does nothing.
	Peers [][]netip.AddrPort
	// Streams is the number for each peer and network.
	Streams  int
	Timing   netprobe.Timing
	EvenRate float64
}

// reception is what a worker received in one round.
type reception struct {
	Rate float64 // in bytes per second
	// Networks divides Rate among the worker's networks, if it has several.
	Networks []resultfile.NetworkRate
	// CPUBound says that the worker's cores, or its quota, were used up, and that the flood took a part of them.
	CPUBound bool
}

func (a *Agent) flood(ctx context.Context, request floodRequest) (reception, error) {
	// A flood that takes under leastCores is held back by its link, whatever other programs do.
	const full, leastCores = 0.85, 0.05
	s := a.sockets
	if s == nil {
		return reception{}, errRestarted
	}
	var streams []netprobe.Stream
	for _, peer := range request.Peers {
		for network, endpoint := range s.endpoints {
			stream := netprobe.Stream{From: endpoint, Peer: peer[network%len(peer)]}
			streams = append(streams, slices.Repeat([]netprobe.Stream{stream}, request.Streams)...)
		}
	}
	kernel := meter.NewKernel()
	busyBefore, cpuBefore, start := kernel.BusySeconds(), meter.ProcessCPU(), time.Now()
	rates := netprobe.Flood(ctx, streams, request.Timing, request.EvenRate)
	seconds := time.Since(start).Seconds()
	ownCores := (meter.ProcessCPU() - cpuBefore).Seconds() / seconds
	ofCores := calc.Ratio(kernel.BusySeconds()-busyBefore, seconds*float64(s.host.Processors))
	isBound := ofCores >= full && ownCores >= leastCores || calc.Ratio(ownCores, s.host.CPUQuota) >= full
	received := reception{CPUBound: isBound}
	networks := make([]resultfile.NetworkRate, len(s.endpoints))
	for i, stream := range streams {
		network := slices.Index(s.endpoints, stream.From)
		networks[network].Via = s.interfaces[network].Name
		networks[network].Rate += rates[i]
		received.Rate += rates[i]
	}
	if len(networks) > 1 {
		received.Networks = networks
	}
	return received, context.Cause(ctx)
}
