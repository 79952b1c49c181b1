package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	psnet "github.com/shirou/gopsutil/v4/net"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A round moves at least firstRound for each worker and at most largestRound, in objects of up to largestObject.
	firstRound, largestRound, largestObject = 2 << 20, 64 << 30, 16 << 20
	// storeRound times the effort's longest round leaves a round trip little weight.
	storeRound = 2
)

// storeRequest is one round of a worker's. Only whole requests count, since a socket's buffer would pass for speed.
type storeRequest struct {
	Prefix string // of the worker and the round
	Bytes  int64
	Budget mem.Budget
}

// plan returns how many requests are under way at once, and the objects' number and size.
func (r storeRequest) plan() (connections, count, size int) {
	connections = objects.LargeAtOnce(r.Budget.UsableThreads()) // as in the reading of a chunk
	each := (r.Bytes-1)/int64(connections*largestObject) + 1
	count = connections * int(each)
	return connections, count, int(r.Bytes) / count
}

// probeStore has all workers write more each round, until that takes long enough, and then read the last back.
func (g *group) probeStore(ctx context.Context, e effort) error {
	// The last transport's flood would take the link.
	if err := g.clear(ctx, nil); err != nil {
		return err
	}
	long := (storeRound * e.longest).Seconds()
	for round, bytes := 0, int64(firstRound); ; round++ {
		request := func(w *launch.Worker) storeRequest {
			return storeRequest{g.inStore(fmt.Sprintf("%s/%d/%d/", probeName, w.InJob.Index, round)), bytes, w.Budget}
		}
		puts, err := ask(ctx, g, putMethod, request)
		if err != nil {
			return err
		}
		// The first round opens connections, and may wake the store.
		if seconds := float64(bytes) / slices.Min(puts); round == 0 || seconds < long && bytes < largestRound {
			const margin, mostGrowth = 1.3, 8
			bytes = min(int64(float64(bytes)*min(max(margin*long/seconds, 1), mostGrowth)), largestRound)
			continue
		}
		gets, err := ask(ctx, g, getMethod, request)
		for i := 0; i < len(g.limits) && err == nil; i++ {
			g.limits[i].StorePut = puts[i]
			g.limits[i].StoreGet = gets[i].Rate
			g.limits[i].LocalStore = gets[i].Local
		}
		return err
	}
}

// put returns the bytes per second at which it has written a round's objects.
func (a *agent) put(ctx context.Context, r storeRequest) (float64, error) {
	a.noteWriting(r.Prefix)
	connections, count, size := r.plan()
	data, err := mem.Alloc(size)
	if err != nil {
		return 0, err
	}
	fillRandom(data)
	start := time.Now()
	err = parallel.Each(ctx, connections, count, func(_, i int) error {
		return a.files(ctx).Store().Put(location.ObjectAt(fmt.Sprint(r.Prefix, i)), data)
	})
	return float64(count*size) / time.Since(start).Seconds(), errors.Join(err, mem.Free(data))
}

// storeRate is in bytes per second. Local says that the bytes were not seen to cross a link.
type storeRate struct {
	Rate  float64
	Local bool
}

// get returns the rate at which it has read a round's objects.
func (a *agent) get(ctx context.Context, r storeRequest) (storeRate, error) {
	listing, err := input.List(a.files(ctx), []string{r.Prefix})
	if err != nil {
		return storeRate{}, err
	}
	connections, _, _ := r.plan()
	before := receivedOnLinks(ctx)
	start := time.Now()
	err = parallel.Each(ctx, connections, len(listing.Files), func(_, i int) error {
		return listing.Files[i].ReadWhole(a.files(ctx), func(object io.Reader) error {
			// Discard by itself would read a few kilobytes at a time.
			_, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, object, make([]byte, blockSize))
			return err
		})
	})
	bytes := input.TotalSize(listing.Files)
	rate := float64(bytes) / time.Since(start).Seconds()
	return storeRate{Rate: rate, Local: receivedOnLinks(ctx)-before < bytes/2}, err
}

// receivedOnLinks returns the bytes that this host's interfaces have received, but for loopback.
func receivedOnLinks(ctx context.Context) (bytes int64) {
	interfaces, _ := psnet.IOCountersWithContext(ctx, true) // without the counts, there is no evidence of a link
	for _, counted := range interfaces {
		if i, err := net.InterfaceByName(counted.Name); err == nil && i.Flags&net.FlagLoopback == 0 {
			bytes += int64(counted.BytesRecv)
		}
	}
	return bytes
}
