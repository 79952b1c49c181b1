package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

// blockSize is about that of a run's blocks. Bytes count as each block arrives, so even a slow
// link gives many counts a second.
const blockSize = 64 << 10

// filler serves one piece of random bytes, from where the transport would serve a run.
type filler struct {
	bytes []byte
	file  *os.File
}

func (*filler) Index(uint32) ([]byte, error) { return nil, nil }

func (f *filler) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	switch {
	case r.Offset < 0 || r.Offset > int64(pieceSize-r.Length):
		return netshuffle.Extent{}, errors.New("no such range")
	case f.file != nil:
		return netshuffle.Extent{File: f.file, Offset: r.Offset}, nil
	}
	return netshuffle.Extent{Bytes: f.bytes[r.Offset:][:r.Length]}, nil
}

func (f *filler) close() error {
	if f.file == nil {
		return nil
	}
	return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
}

// link is one worker's end of an all-to-all exchange.
type link struct {
	listenRequest
	node   *netshuffle.Node
	filler *filler
	peers  []string

	// buffers is what the fetchers receive into, once they have started.
	buffers  []byte
	fetching context.Context
	stop     context.CancelCauseFunc
	fetchers sync.WaitGroup
}

type listenRequest struct {
	Transport netshuffle.Transport
	IPs       []netip.Addr
	Token     auth.Token
	Dir       string
	Budget    mem.Budget
	Workers   int
}

// listen opens a link on a free port, in place of any other.
func (a *agent) listen(_ context.Context, request listenRequest) (address string, err error) {
	if err := a.closeLink(); err != nil {
		return "", err
	}
	l := &link{listenRequest: request, filler: &filler{bytes: make([]byte, pieceSize)}}
	l.Budget.Networked = true
	l.Budget.LimitHeap()
	fillRandom(l.filler.bytes)
	if l.Transport == netshuffle.TCP {
		if l.filler.file, err = os.CreateTemp(l.Dir, "served"); err != nil {
			return "", err
		}
		if _, err := l.filler.file.Write(l.filler.bytes); err != nil {
			return "", errors.Join(err, l.filler.close())
		}
	}
	l.node, err = netshuffle.Listen(netshuffle.Options{
		Listen: net.JoinHostPort(protocol.ListenHost(l.IPs), "0"), Token: string(l.Token), Transport: l.Transport,
		Compression: netshuffle.None, Store: l.filler, Memory: l.Budget.Network(),
		Peers: min(l.Workers-1, maxPeers), Threads: l.Budget.UsableThreads(),
		LinkSpeed: hostinfo.Describe(l.IPs...).LinkSpeed,
	})
	if err != nil {
		return "", errors.Join(err, l.filler.close())
	}
	a.link = l
	return protocol.PeerAddress(l.IPs, l.node.Port()), nil
}

type greetRequest struct {
	Peers    []string
	Patience time.Duration
}

// greet gives the link its peers in place of any others, and checks that each answers in time.
func (a *agent) greet(ctx context.Context, request greetRequest) (launch.None, error) {
	l, peers := a.link, request.Peers
	if l == nil {
		return launch.None{}, errNoLink
	}
	if err := l.stopFetching(); err != nil {
		return launch.None{}, err
	}
	l.peers = peers
	return launch.None{}, parallel.Each(ctx, len(peers), len(peers), func(_, i int) error {
		ctx, cancel := context.WithTimeout(ctx, request.Patience)
		defer cancel()
		err := l.node.Ping(ctx, peers[i])
		switch {
		case !errors.Is(err, context.DeadlineExceeded):
			return err
		case l.Transport == netshuffle.QUIC:
			return fmt.Errorf("no answer from peer %s; open UDP between the hosts, or use --transport tls", peers[i])
		}
		return fmt.Errorf("no answer from peer %s; open TCP between the hosts", peers[i])
	})
}

// startFetching fetches from the peers as fast as they serve, until it is stopped.
func (l *link) startFetching() (err error) {
	fetchers := len(l.IPs) * max(2*len(l.peers), l.Budget.UsableThreads(), 4)
	blocks := max(min(pieceSize, int(l.Budget.Work()/2)/fetchers)/blockSize, 1)
	if l.buffers, err = mem.Alloc(fetchers * blocks * blockSize); err != nil {
		return err
	}
	ranges := make([]netshuffle.Range, blocks)
	for i := range ranges {
		ranges[i] = netshuffle.Range{Offset: int64(i) * blockSize, Length: blockSize}
	}
	all := slices.Collect(slices.Chunk(l.buffers, blockSize))
	l.fetching, l.stop = context.WithCancelCause(context.Background())
	for i := range fetchers {
		l.fetchers.Go(func() {
			peer, into := l.peers[i%len(l.peers)], all[i*blocks:][:blocks]
			for l.fetching.Err() == nil {
				if err := l.node.Fetch(l.fetching, peer, ranges, into); err != nil {
					l.stop(err)
				}
			}
		})
	}
	return nil
}

func (l *link) stopFetching() error {
	if l.buffers == nil {
		return nil
	}
	l.stop(nil)
	l.fetchers.Wait()
	buffers := l.buffers
	l.buffers = nil
	return mem.Free(buffers)
}

// flood returns the bytes per second that come in from the peers over the given time. The fetching goes on after it.
func (a *agent) flood(ctx context.Context, duration time.Duration) (float64, error) {
	l := a.link
	if l == nil {
		return 0, errNoLink
	}
	if l.buffers == nil {
		if err := l.startFetching(); err != nil {
			return 0, err
		}
	}
	start, before := time.Now(), l.node.Stats().WireBytes
	select {
	case <-time.After(duration):
		return float64(l.node.Stats().WireBytes-before) / time.Since(start).Seconds(), nil
	case <-l.fetching.Done():
		return 0, context.Cause(l.fetching)
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// closeLink stops fetching and serving, if there is a link.
func (a *agent) closeLink() error {
	l := a.link
	if l == nil {
		return nil
	}
	a.link = nil
	return errors.Join(l.stopFetching(), l.node.Close(), l.filler.close())
}

var errNoLink = errors.New("the agent has been started again since the probe began")
