package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/linkprobe"
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

// blockSize is about that of a run's blocks. Bytes count as each block arrives, so even a slow
// link gives many counts a second.
const blockSize = 64 << 10

// noiseStore serves noise where a worker would serve a run.
type noiseStore struct{}

func (noiseStore) Index(uint32) ([]byte, error) { return nil, nil }

func (noiseStore) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	if r.Length > linkprobe.NoiseSize {
		return netshuffle.Extent{}, errors.New("no such range")
	}
	return netshuffle.Extent{Bytes: linkprobe.Noise()[:r.Length]}, nil
}

// link is one worker's end of an all-to-all exchange through the shuffle's own code.
type link struct {
	listenRequest
	node  *netshuffle.Node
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
	l := &link{listenRequest: request}
	l.Budget.Networked = true
	l.Budget.LimitHeap()
	l.node, err = netshuffle.Listen(netshuffle.Options{
		Listen: net.JoinHostPort(hostaddr.ListenHost(l.IPs), "0"), Token: string(l.Token), Transport: l.Transport,
		Compression: netshuffle.None, Store: noiseStore{}, Memory: l.Budget.Network(),
		Peers: min(l.Workers-1, maxPeers), Threads: l.Budget.UsableThreads(),
		LinkSpeed: hostinfo.Describe(l.IPs...).LinkSpeed,
	})
	if err != nil {
		return "", err
	}
	a.link = l
	return hostaddr.PeerAddress(l.IPs, l.node.Port()), nil
}

type greetRequest struct {
	Peers   []string
	Timeout time.Duration
}

// greet gives the link its peers, and checks that each answers in time.
func (a *Agent) greet(ctx context.Context, request greetRequest) (call.None, error) {
	l, peers := a.link, request.Peers
	if l == nil {
		return call.None{}, errRestarted
	}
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

// receive measures what comes in from the peers over the given time. The flood goes on afterwards, so that the next
// round starts with the windows open and every link loaded.
func (a *Agent) receive(ctx context.Context, duration time.Duration) (rate float64, _ error) {
	l := a.link
	if l == nil {
		return 0, errRestarted
	}
	if len(l.peers) == 0 {
		return 0, nil
	}
	if l.flooding == nil {
		l.flooding, l.stop = context.WithCancelCause(context.Background())
		l.flood.Go(func() { l.stop(l.floodUntilStopped()) })
	}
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
	return reading.Rate(), err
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

func (l *link) close() error {
	if l == nil {
		return nil
	}
	if l.flooding != nil {
		l.stop(nil)
		l.flood.Wait()
	}
	return l.node.Close()
}
