package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	psnet "github.com/shirou/gopsutil/v4/net"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A round moves from firstRound to largestRound bytes for each worker, in objects of up to largestObject.
	firstRound    = 2 << 20
	largestRound  = 64 << 30
	largestObject = 16 << 20
	// The last round takes storeRound times the effort's longest, which gives a round trip little weight.
	storeRound = 2
)

// storeRequest is one round of one worker. Only whole requests count, since a socket's buffer would pass for speed.
type storeRequest struct {
	Prefix string // of the worker and the round
	Bytes  int64
	Budget mem.Budget
}

// connections returns how many requests are under way at once. It is as many as when a chunk is read.
func (r storeRequest) connections() int { return objects.LargeAtOnce(r.Budget.UsableThreads()) }

// measureStore has all workers write more in each round, until a round takes long enough. They then read it back.
func (g *Group) measureStore(ctx context.Context, e Effort) error {
	long := (storeRound * e.longest).Seconds()
	for round, bytes := 0, int64(firstRound); ; round++ {
		request := func(i int) storeRequest {
			return storeRequest{fmt.Sprintf("%s/%d/%d/", g.StorePrefix, i, round), bytes, g.Workers[i].Budget}
		}
		puts, err := ask(ctx, g, putMethod, request)
		if err != nil {
			return err
		}
		// The first round never counts, since it opens connections and may wake the store.
		if seconds := float64(bytes) / slices.Min(puts); round == 0 || seconds < long && bytes < largestRound {
			const margin, mostGrowth = 1.3, 8
			bytes = min(int64(float64(bytes)*min(max(margin*long/seconds, 1), mostGrowth)), largestRound)
			continue
		}
		gets, err := ask(ctx, g, getMethod, request)
		if err != nil {
			return err
		}
		for i, got := range gets {
			limits := &g.Workers[i].Limits
			limits.StorePut = puts[i]
			limits.StoreGet = got.Rate
			limits.LocalStore = got.Local
		}
		return nil
	}
}

// put returns the bytes per second at which the agent has written a round's objects.
func (a *Agent) put(ctx context.Context, r storeRequest) (float64, error) {
	a.WillWrite(r.Prefix)
	connections := r.connections()
	count := connections * int(parallel.DivideUp(r.Bytes, int64(connections*largestObject)))
	size := int(r.Bytes) / count
	data, err := mem.Alloc(size)
	if err != nil {
		return 0, err
	}
	fillRandom(data)
	store := disk.FS{}.Until(ctx).Store()
	start := time.Now()
	err = parallel.Each(ctx, connections, count, func(_, i int) error {
		return store.Put(location.ObjectAt(fmt.Sprint(r.Prefix, i)), data)
	})
	return float64(count*size) / time.Since(start).Seconds(), errors.Join(err, mem.Free(data))
}

// storeRate is in bytes per second. Local says that the bytes were not seen to cross a link.
type storeRate struct {
	Rate  float64
	Local bool
}

// get returns the rate at which the agent has read a round's objects.
func get(ctx context.Context, r storeRequest) (storeRate, error) {
	files := disk.FS{}.Until(ctx)
	listing, err := input.List(files, []string{r.Prefix})
	if err != nil {
		return storeRate{}, err
	}
	before := receivedOnLinks(ctx)
	start := time.Now()
	err = parallel.Each(ctx, r.connections(), len(listing.Files), func(_, i int) error {
		return listing.Files[i].ReadWhole(files, func(object io.Reader) error {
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
