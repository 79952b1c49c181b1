package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/linkprobe"
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

// blockSize is about that of a run's blocks. Bytes count as each block arrives, so even a slow
// link gives many counts a second.
const blockSize = 64 << 10

var errNoLink = errors.New("the agent has been started again since the probe began")

// noiseStore serves noise from where a transport would serve a run: from memory, or from a file if it has one.
type noiseStore struct{ file *os.File }

func (noiseStore) Index(uint32) ([]byte, error) { return nil, nil }

func (s noiseStore) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	switch {
	case r.Length > linkprobe.NoiseSize:
		return netshuffle.Extent{}, errors.New("no such range")
	case s.file != nil:
		return netshuffle.Extent{File: s.file}, nil
	}
	return netshuffle.Extent{Bytes: linkprobe.Noise()[:r.Length]}, nil
}

func (s noiseStore) close() error {
	if s.file == nil {
		return nil
	}
	return errors.Join(s.file.Close(), os.Remove(s.file.Name()))
}

// link is one worker's end of an all-to-all exchange.
type link struct {
	listenRequest
	host  resultfile.Host
	node  *netshuffle.Node
	store noiseStore
	peers []string

	// flooding is nil until the link fetches from its peers. It ends, with the cause, if a fetch fails.
	flooding context.Context
	stop     context.CancelCauseFunc
	flood    sync.WaitGroup
}

type listenRequest struct {
	Share
	Transport netshuffle.Transport
	Token     auth.Token
	Workers   int
}

// listen opens a link in place of any other, and returns the address by which peers know it.
func (a *Agent) listen(_ context.Context, request listenRequest) (address string, err error) {
	if err := a.Close(); err != nil {
		return "", err
	}
	l := &link{listenRequest: request, host: hostinfo.Describe(request.IPs...)}
	l.Budget.Networked = true
	l.Budget.LimitHeap()
	if l.Transport == netshuffle.TCP {
		if l.store.file, err = os.CreateTemp(l.Data.Join(DirName)[0], "served"); err != nil {
			return "", err
		}
		if _, err := l.store.file.Write(linkprobe.Noise()); err != nil {
			return "", errors.Join(err, l.store.close())
		}
	}
	l.node, err = netshuffle.Listen(netshuffle.Options{
		Listen: net.JoinHostPort(hostaddr.ListenHost(l.IPs), "0"), Token: string(l.Token), Transport: l.Transport,
		Compression: netshuffle.None, Store: l.store, Memory: l.Budget.Network(),
		Peers: min(l.Workers-1, maxPeers), Threads: l.Budget.UsableThreads(),
		LinkSpeed: l.host.LinkSpeed,
	})
	if err != nil {
		return "", errors.Join(err, l.store.close())
	}
	a.link = l
	return hostaddr.PeerAddress(l.IPs, l.node.Port()), nil
}

type greetRequest struct {
	Peers   []string
	Timeout time.Duration
}

// greet gives the link its peers in place of any others, and checks that each answers in time.
func (a *Agent) greet(ctx context.Context, request greetRequest) (call.None, error) {
	l, peers := a.link, request.Peers
	if l == nil {
		return call.None{}, errNoLink
	}
	l.stopFlood()
	l.peers = peers
	return call.None{}, parallel.Each(ctx, len(peers), len(peers), func(_, i int) error {
		ctx, cancel := context.WithTimeout(ctx, request.Timeout)
		defer cancel()
		err := optionname.Undo(l.node.Ping(ctx, peers[i]))
		switch {
		case !errors.Is(err, context.DeadlineExceeded):
			return err
		case l.Transport == netshuffle.QUIC:
			return fmt.Errorf("no answer from peer %s; open UDP between the hosts, or use --transport tls", peers[i])
		}
		return fmt.Errorf("no answer from peer %s; open TCP between the hosts", peers[i])
	})
}

// reception is what a link received in one round.
type reception struct {
	Rate float64 // in bytes per second
	// CPULoad is the share of the worker's cores that all programs used or, if that is more, of its quota that it used.
	CPULoad float64
}

// receive measures what comes in from the peers over the given time. The flood goes on afterwards, so that the next
// round starts with the windows open and every link loaded.
func (a *Agent) receive(ctx context.Context, duration time.Duration) (reception, error) {
	l := a.link
	if l == nil {
		return reception{}, errNoLink
	}
	if l.flooding == nil {
		l.flooding, l.stop = context.WithCancelCause(context.Background())
		l.flood.Go(func() { l.stop(l.floodUntilStopped()) })
	}
	kernel := meter.NewKernel()
	busy := kernel.BusySeconds()
	reading, err := linkprobe.Measure(func() int64 { return l.node.Stats().WireBytes }, func() error {
		select {
		case <-time.After(duration):
			return nil
		case <-l.flooding.Done():
			return context.Cause(l.flooding)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	if err != nil {
		return reception{}, err
	}
	seconds := reading.Time.Seconds()
	ofCores := calc.Ratio(kernel.BusySeconds()-busy, seconds*float64(l.host.Processors))
	ofQuota := calc.Ratio(reading.CPU.Seconds(), seconds*l.host.CPUQuota)
	return reception{Rate: reading.Rate(), CPULoad: max(ofCores, ofQuota)}, nil
}

// isCPUBound reports whether the cores set the rate of TCP, given their load during its probe. Cores may be full for
// other reasons, but a transport that costs more would not then be as fast.
func isCPUBound(l resultfile.Limits, load float64) bool {
	const full, faster = 0.9, 1.1
	return load >= full && l.TCP > faster*max(l.TLS, l.QUIC)
}

func (l *link) floodUntilStopped() error {
	lanes := make([]linkprobe.Lane, len(l.IPs)*max(2*len(l.peers), l.Budget.UsableThreads(), 4))
	blocks := max(min(pieceSize, int(l.Budget.Work()/2)/len(lanes))/blockSize, 1)
	memory, err := mem.Alloc(len(lanes) * blocks * blockSize)
	if err != nil {
		return err
	}
	buffers := slices.Collect(slices.Chunk(memory, blockSize))
	for i := range lanes {
		lanes[i] = linkprobe.Lane{Peer: l.peers[i%len(l.peers)], Into: buffers[i*blocks:][:blocks], Blocks: math.MaxInt}
	}
	ranges := slices.Repeat([]netshuffle.Range{{Length: blockSize}}, blocks)
	fetch := func(ctx context.Context, peer string, into [][]byte) error {
		err := l.node.Fetch(ctx, peer, ranges[:len(into)], into)
		if err != nil {
			l.stop(err) // the other lanes would go on for ever
		}
		return err
	}
	_, err = linkprobe.Flood(l.flooding, lanes, fetch, func() bool { return l.flooding.Err() != nil })
	return errors.Join(err, mem.Free(memory))
}

func (l *link) stopFlood() {
	if l.flooding != nil {
		l.stop(nil)
		l.flood.Wait()
		l.flooding = nil
	}
}

// Close stops the agent's fetching and serving, if it does any.
func (a *Agent) Close() error {
	l := a.link
	if l == nil {
		return nil
	}
	a.link = nil
	l.stopFlood()
	return errors.Join(l.node.Close(), l.store.close())
}
