// Package linkprobe loads a link with noise, in order to measure it.
package linkprobe

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// NoiseSize is the length of Noise, and so of the largest block.
const NoiseSize = 128 << 10

// Noise returns what peers serve to a probe. It is random, so that a link that compresses looks no faster than it is.
// The caller must not change it.
var Noise = sync.OnceValue(func() []byte {
	bytes := make([]byte, NoiseSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // it cannot fail
	return bytes
})

// Lane is a series of requests to one peer, one request at a time.
type Lane struct {
	Peer string
	// Into has a buffer for each block of the largest request.
	Into [][]byte
	// Blocks is the most that the lane fetches in all.
	Blocks int
}

// Fetch fills each buffer with a peer's noise, in one request.
type Fetch func(ctx context.Context, peer string, into [][]byte) error

// Flood runs all lanes at once, and returns how many bytes they fetched. A lane ends when it has its blocks, or when
// isOver says so after one of its requests.
func Flood(ctx context.Context, lanes []Lane, fetch Fetch, isOver func() bool) (int64, error) {
	var fetched atomic.Int64
	err := parallel.Each(ctx, len(lanes), len(lanes), func(_, i int) error {
		lane := lanes[i]
		// Requests grow, since large ones hide round trips and small ones end in time on a slow link.
		for size := 1; lane.Blocks > 0; size++ {
			into := lane.Into[:min(size, len(lane.Into), lane.Blocks)]
			if err := fetch(ctx, lane.Peer, into); err != nil {
				return err
			}
			lane.Blocks -= len(into)
			fetched.Add(int64(len(into) * len(into[0])))
			if isOver() {
				break
			}
		}
		return nil
	})
	return fetched.Load(), err
}

// Reading is what a link carried while it was loaded.
type Reading struct {
	Bytes int64
	// CPU is this process's CPU time.
	Time, CPU time.Duration
}

// Measure calls load, and returns by how much the count of received bytes grew meanwhile.
func Measure(received func() int64, load func() error) (Reading, error) {
	start, cpu, bytes := time.Now(), meter.ProcessCPU(), received()
	err := load()
	return Reading{Bytes: received() - bytes, Time: time.Since(start), CPU: meter.ProcessCPU() - cpu}, err
}

// Rate returns the bytes per second.
func (r Reading) Rate() float64 { return float64(r.Bytes) / max(r.Time, time.Microsecond).Seconds() }
