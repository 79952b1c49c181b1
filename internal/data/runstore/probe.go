package runstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// probeBlob is noise that every store serves from memory, so that fetching it measures the link alone.
	probeBlob netshuffle.BlobID = 0
	probeSize                   = 128 << 10
	// The probe takes at most this share of the bytes that will cross the link, and stops asking after probeTime.
	probeShare = 64
	probeTime  = 200 * time.Millisecond
)

var noise = sync.OnceValue(func() []byte {
	bytes := make([]byte, probeSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // it never fails
	return bytes
})

func probeExtent(r netshuffle.Range) (netshuffle.Extent, error) {
	if r.Length > probeSize {
		return netshuffle.Extent{}, fmt.Errorf("the probe has %d bytes, not %d", probeSize, r.Length)
	}
	return netshuffle.Extent{Bytes: noise(), Raw: true}, nil // or the runs would be taken for noise too
}

// probeLink returns how many bytes a second this worker can get from its peers, with a call for each buffer.
func (x *Exchange) probeLink(ctx context.Context, incoming int64, buffers [][]byte) (float64, error) {
	x.mu.Lock()
	workers := len(x.peers)
	x.mu.Unlock()
	calls := int(max(incoming/probeShare/probeSize, 1))
	start := time.Now()
	var fetched atomic.Int64
	err := parallel.Each(ctx, len(buffers), len(buffers), func(_, i int) error {
		address, err := x.address((x.self + 1 + sched.WorkerID(i%max(workers-1, 1))) % sched.WorkerID(max(workers, 1)))
		var ranges []netshuffle.Range
		var into [][]byte
		for left := (calls + len(buffers) - 1 - i) / len(buffers); left > 0 && err == nil; left -= len(ranges) {
			// Requests grow, since large ones hide round trips and small ones end in time on a slow link.
			if len(ranges) < netshuffle.MaxBatch {
				ranges = append(ranges, netshuffle.Range{Blob: probeBlob, Length: probeSize})
				into = append(into, buffers[i])
			}
			ranges, into = ranges[:min(len(ranges), left)], into[:min(len(ranges), left)]
			if err = x.node.Fetch(ctx, address, ranges, into); err == nil {
				fetched.Add(int64(len(ranges)) * probeSize)
			}
			if time.Since(start) > probeTime {
				break
			}
		}
		return err
	})
	x.probeBytes.Add(fetched.Load())
	return float64(fetched.Load()) / time.Since(start).Seconds(), err
}
