package exchange

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/parallel"
)

// The probe takes at most 1/probeShare of the bytes that will cross the link, and stops asking after probeTime.
const (
	probeShare = 64
	probeTime  = 200 * time.Millisecond
)

// probeLink returns how many bytes a second this worker can get from its peers, with a call for each buffer.
func (x *Exchange) probeLink(ctx context.Context, incoming int64, buffers [][]byte) (float64, error) {
	workers := len(x.Peers())
	calls := int(max(incoming/probeShare/runstore.ProbeSize, 1))
	start := time.Now()
	var fetched atomic.Int64
	err := parallel.Each(ctx, len(buffers), len(buffers), func(_, i int) error {
		address, err := x.address((x.self + 1 + WorkerID(i%max(workers-1, 1))) % WorkerID(max(workers, 1)))
		var ranges []runstore.Range
		var into [][]byte
		for left := (calls + len(buffers) - 1 - i) / len(buffers); left > 0 && err == nil; left -= len(ranges) {
			// Requests grow, since large ones hide round trips and small ones end in time on a slow link.
			if len(ranges) < MaxBatch {
				ranges = append(ranges, runstore.Range{Blob: runstore.ProbeBlob, Length: runstore.ProbeSize})
				into = append(into, buffers[i])
			}
			ranges, into = ranges[:min(len(ranges), left)], into[:min(len(ranges), left)]
			if err = x.network.Fetch(ctx, address, ranges, into); err == nil {
				fetched.Add(int64(len(ranges)) * runstore.ProbeSize)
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
