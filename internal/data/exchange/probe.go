package exchange

import (
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/linkprobe"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/parallel"
)

// A probe takes at most 1/probeShare of the bytes that will cross the link, and stops asking after probeTime. There are
// at most maxProbes.
const (
	maxProbes  = 3
	probeShare = 64
	probeTime  = 200 * time.Millisecond
	// The start of a probe weighs little if it has lasted trustedProbe, as it does on a slow link.
	trustedProbe = 3 * probeTime / 2
)

// probeLink measures what this worker can get from its peers, with a lane for each buffer.
func (x *Exchange) probeLink(ctx context.Context, incoming int64, buffers [][]byte) (linkprobe.Reading, error) {
	workers := len(x.Peers())
	blocks := max(incoming/probeShare/linkprobe.NoiseSize, 1)
	lanes := make([]linkprobe.Lane, len(buffers))
	for i, buffer := range buffers {
		peer, err := x.address((x.self + 1 + WorkerID(i%max(workers-1, 1))) % WorkerID(max(workers, 1)))
		if err != nil {
			return linkprobe.Reading{}, err
		}
		first, end := parallel.Share(blocks, len(lanes), i)
		into := slices.Repeat([][]byte{buffer[:linkprobe.NoiseSize]}, MaxBatch)
		lanes[i] = linkprobe.Lane{Peer: peer, Into: into, Blocks: int(end - first)}
	}
	ranges := slices.Repeat([]runstore.Range{{Blob: runstore.ProbeBlob, Length: linkprobe.NoiseSize}}, MaxBatch)
	fetch := func(ctx context.Context, peer string, into [][]byte) error {
		return x.network.Fetch(ctx, peer, ranges[:len(into)], into)
	}
	return linkprobe.Measure(x.probeBytes.Load, func() error {
		start := time.Now()
		fetched, err := linkprobe.Flood(ctx, lanes, fetch, func() bool { return time.Since(start) > probeTime })
		x.probeBytes.Add(fetched)
		return err
	})
}

// likelyRate returns the rate of a link, given a probe of it. A probe that keeps the threads busy shows only that the
// link is at least that fast, since so short a probe then spends about half of its time on handshakes and in the queue
// for a core.
func likelyRate(probe linkprobe.Reading, threads int) float64 {
	if probe.CPU > probe.Time*time.Duration(threads)/3 {
		return 2 * probe.Rate()
	}
	return probe.Rate()
}
