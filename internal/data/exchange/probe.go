package exchange

import (
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/linkprobe"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/parallel"
)

// The probe takes at most 1/probeShare of the bytes that will cross the link, and stops asking after probeTime.
const (
	probeShare = 64
	probeTime  = 200 * time.Millisecond
)

// probeLink returns how many bytes a second this worker can get from its peers, with a lane for each buffer.
func (x *Exchange) probeLink(ctx context.Context, incoming int64, buffers [][]byte) (float64, error) {
	workers := len(x.Peers())
	blocks := max(incoming/probeShare/linkprobe.NoiseSize, 1)
	lanes := make([]linkprobe.Lane, len(buffers))
	for i, buffer := range buffers {
		peer, err := x.address((x.self + 1 + WorkerID(i%max(workers-1, 1))) % WorkerID(max(workers, 1)))
		if err != nil {
			return 0, err
		}
		first, end := parallel.Share(blocks, len(lanes), i)
		into := slices.Repeat([][]byte{buffer[:linkprobe.NoiseSize]}, MaxBatch)
		lanes[i] = linkprobe.Lane{Peer: peer, Into: into, Blocks: int(end - first)}
	}
	ranges := slices.Repeat([]runstore.Range{{Blob: runstore.ProbeBlob, Length: linkprobe.NoiseSize}}, MaxBatch)
	fetch := func(ctx context.Context, peer string, into [][]byte) error {
		return x.network.Fetch(ctx, peer, ranges[:len(into)], into)
	}
	start := time.Now()
	fetched, err := linkprobe.Flood(ctx, lanes, fetch, func() bool { return time.Since(start) > probeTime })
	x.probeBytes.Add(fetched)
	return float64(fetched) / time.Since(start).Seconds(), err
}
