package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// blockSize is about that of a run's blocks. Bytes count as each block arrives, so even a slow
	// link gives many counts a second.
	blockSize = 64 << 10
	// maxPeers keeps handshakes from filling the time on a large cluster.
	maxPeers = 16
)

// Peers returns whom worker self fetches from: all the others, or on a large cluster an even
// spread of them. Either way every worker serves as many as it fetches from.
func Peers(all []netip.AddrPort, self int) []netip.AddrPort {
	peers := make([]netip.AddrPort, min(len(all)-1, maxPeers))
	for i := range peers {
		peers[i] = all[(self+1+i*(len(all)-1)/len(peers))%len(all)]
	}
	return peers
}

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
	return cmp.Or(f.file.Close(), os.Remove(f.file.Name()))
}

// Link is one worker's end of an all-to-all exchange.
type Link struct {
	Address netip.AddrPort

	transport netshuffle.Transport
	threads   int
	node      *netshuffle.Node
	filler    *filler
	fetching  context.Context
	stop      context.CancelCauseFunc
	fetchers  sync.WaitGroup
}

// Listen starts serving on a free port of ip. The link must be closed.
func (m Machine) Listen(transport netshuffle.Transport, ip netip.Addr, token auth.Token, workers int) (_ *Link, err error) {
	l := &Link{transport: transport, threads: m.Threads, filler: &filler{bytes: make([]byte, pieceSize)}}
	fillRandom(l.filler.bytes)
	if transport == netshuffle.TCP {
		if l.filler.file, err = os.CreateTemp(m.Dirs[0], "served"); err != nil {
			return nil, err
		}
		if _, err := l.filler.file.Write(l.filler.bytes); err != nil {
			return nil, cmp.Or(err, l.filler.close())
		}
	}
	l.node, err = netshuffle.Listen(netshuffle.Options{
		Listen: netip.AddrPortFrom(ip, 0).String(), Token: string(token), Transport: transport, Compression: netshuffle.None,
		Store: l.filler, Memory: mem.Budget{Memory: m.Memory, Networked: true}.Network(),
		Peers: min(workers-1, maxPeers), Threads: m.Threads,
	})
	if err != nil {
		return nil, cmp.Or(err, l.filler.close())
	}
	l.Address = netip.AddrPortFrom(ip, uint16(l.node.Port()))
	l.fetching, l.stop = context.WithCancelCause(context.Background())
	return l, nil
}

// Greet checks that every peer answers in time.
func (l *Link) Greet(ctx context.Context, peers []netip.AddrPort, patience time.Duration) error {
	return parallel.Each(ctx, len(peers), len(peers), func(_, i int) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err := l.node.Ping(ctx, peers[i].String())
		switch {
		case !errors.Is(err, context.DeadlineExceeded):
			return err
		case l.transport == netshuffle.QUIC:
			return fmt.Errorf("no answer from peer %s; open UDP between the hosts, or use --transport tcp", peers[i])
		}
		return fmt.Errorf("no answer from peer %s; open TCP between the hosts", peers[i])
	})
}

// Flood starts fetching from the peers as fast as they serve, until the link is closed.
func (l *Link) Flood(peers []netip.AddrPort) {
	var ranges []netshuffle.Range
	for offset := int64(0); offset < pieceSize; offset += blockSize {
		ranges = append(ranges, netshuffle.Range{Offset: offset, Length: blockSize})
	}
	for i := range max(2*len(peers), l.threads, 4) {
		l.fetchers.Go(func() {
			peer, into := peers[i%len(peers)].String(), slices.Collect(slices.Chunk(make([]byte, pieceSize), blockSize))
			for l.fetching.Err() == nil {
				if err := l.node.Fetch(l.fetching, peer, ranges, into); err != nil {
					l.stop(err)
				}
			}
		})
	}
}

// Measure returns the bytes per second that the flood brings in over the given time.
func (l *Link) Measure(ctx context.Context, duration time.Duration) (float64, error) {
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

// Close stops fetching and serving.
func (l *Link) Close() error {
	l.stop(nil)
	l.fetchers.Wait()
	return cmp.Or(l.node.Close(), l.filler.close())
}
