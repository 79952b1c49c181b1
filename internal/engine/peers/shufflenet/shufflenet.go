// Package shufflenet connects workers by package netshuffle.
package shufflenet

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/netshuffle"
)

// Transports returns the values of --transport, the default first.
func Transports() []netshuffle.Transport {
	return append([]netshuffle.Transport{netshuffle.Transport(protocol.AutoTransport)}, netshuffle.AllTransports()...)
}

// Listen is a peers.Network.
func Listen(o peers.Options) (peers.Node, error) {
	if o.RecordSize == 1 {
		o.RecordSize = 0
	}
	transport := netshuffle.Transport(o.Transport)
	n, err := netshuffle.Listen(netshuffle.Options{
		Listen: o.Listen, Token: string(o.Token), Store: servedStore{o.Store},
		Transport: transport, Compression: netshuffle.Compression(o.Compression), RecordSize: o.RecordSize,
		Memory: o.Budget.Network(), Peers: o.Peers, Threads: o.Budget.UsableThreads(),
		LinkSpeed: o.LinkSpeed, IdleTimeout: o.IdleTimeout, Warn: o.Warn,
	})
	if err != nil {
		return nil, err
	}
	return node{n, transport}, nil
}

// servedStore lets a netshuffle node serve a store of runs.
type servedStore struct{ *runstore.Store }

func (s servedStore) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	e, err := s.Store.Open(runstore.Range{Blob: runstore.BlobID(r.Blob), Offset: r.Offset, Length: r.Length})
	return netshuffle.Extent{Bytes: e.Bytes, File: e.File, Reader: e.Reader, Offset: e.Offset, Raw: e.Raw}, err
}

// node makes its errors name flags again, since they reach the user by way of the master.
type node struct {
	*netshuffle.Node
	transport netshuffle.Transport
}

func (n node) Ping(ctx context.Context, peer string) error {
	return optionname.Undo(n.Node.Ping(ctx, peer))
}

func (n node) Index(ctx context.Context, peer string, group uint32) ([]byte, error) {
	index, err := n.Node.Index(ctx, peer, group)
	return index, optionname.Undo(err)
}

func (n node) Fetch(ctx context.Context, peer string, ranges []runstore.Range, into [][]byte) error {
	converted := make([]netshuffle.Range, 0, exchange.MaxBatch) // a constant capacity keeps it on the stack
	for _, r := range ranges {
		converted = append(converted, netshuffle.Range{
			Blob: netshuffle.BlobID(r.Blob), Offset: r.Offset, Length: r.Length,
		})
	}
	err := optionname.Undo(n.Node.Fetch(ctx, peer, converted, into))
	if unserved, ok := errors.AsType[*netshuffle.StoreError](err); ok {
		return &exchange.UnservedError{Blob: runstore.BlobID(unserved.Blob), Err: err}
	}
	return err
}

func (n node) FirewallHint() string {
	if n.transport == netshuffle.QUIC {
		return "open that UDP port, or use --transport tls"
	}
	return "open that TCP port"
}

func (n node) Stats() peers.Stats {
	s := n.Node.Stats()
	return peers.Stats{
		Shuffle: resultfile.Shuffle{
			Bytes: s.Bytes, WireBytes: s.WireBytes, CodecBytes: s.CodecBytes, SendfileBytes: s.SendfileBytes,
			CodecSeconds: s.CodecSeconds,
		},
		SentWireBytes: s.SentWireBytes, LostPackets: s.LostPackets, DroppedPackets: s.DroppedPackets,
	}
}
