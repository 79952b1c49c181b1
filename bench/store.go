package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A worker's share of an input is objects of at most objectBytes, of which it writes up to objectsAtOnce.
	objectBytes, objectsAtOnce = 16e9, 16
	// storeCleanUp bounds the removal of a run's objects.
	storeCleanUp = 100 * time.Second
)

// RequestPrices is what a thousand requests to an object store cost.
type RequestPrices struct{ Gets, Puts float64 }

func (o *Options) requestPrices() resultfile.RequestPrices {
	if o.RequestPrices == nil {
		return resultfile.ListPrices
	}
	return resultfile.RequestPrices(*o.RequestPrices)
}

func (o *Options) checkStore() error {
	switch {
	case o.Store == "":
		return nil
	case !location.IsObject(o.Store):
		return fmt.Errorf("--store %s is not in a store; write it like s3://bucket/prefix", o.Store)
	case o.LocalInput:
		return errors.New("--store is shared by all hosts; drop it, or --local-input")
	}
	return location.CheckOutputPath(o.Store)
}

// newRunName returns a name that no other run has, in a directory or a store.
func newRunName() string {
	return fmt.Sprintf("dsort-bench-%s-%08x", time.Now().Format("20060102-150405"), rand.Uint32())
}

// inStore returns the path of a name under the run's own prefix.
func (r *run) inStore(name string) string { return location.Join(location.Join(r.Store, r.name), name) }

// storeClaim is what an agent removes from the store when the run is over, however that ends.
type storeClaim struct {
	// Prefix is the run's. One agent has All under it. The others have what they write themselves, which they may
	// finish only after that one has looked.
	Prefix string
	All    bool
}

// claimStore checks that the host may write there. An empty claim leaves everything in the store.
func (a *agent) claimStore(ctx context.Context, claim storeClaim) (launch.None, error) {
	if claim.Prefix != "" {
		if err := (output.Lasting{Parent: claim.Prefix}).Probe(a.files(ctx), false); err != nil {
			return launch.None{}, err
		}
	}
	a.claim = claim
	return launch.None{}, nil
}

func (a *agent) files(ctx context.Context) disk.FS { return disk.FS{}.Until(ctx) }

// noteWriting must come before objects that start with a text are written.
func (a *agent) noteWriting(start string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.written[start] = true
}

func (a *agent) leaveStore() error {
	if a.claim.Prefix == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeCleanUp)
	defer cancel()
	store := objects.Store{Context: ctx, Patience: storeCleanUp / 25}
	if a.claim.All {
		return store.RemoveAll(location.ObjectAt(a.claim.Prefix).AsDirectory())
	}
	for start := range a.written {
		if err := store.RemoveAll(location.ObjectAt(start)); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) removeObjects(ctx context.Context, starts []string) (launch.None, error) {
	for _, start := range starts {
		if err := a.files(ctx).Store().RemoveAll(location.ObjectAt(start)); err != nil {
			return launch.None{}, err
		}
	}
	return launch.None{}, nil
}

// clearStore removes what probes and trials have left there, and some inputs.
func (g *group) clearStore(ctx context.Context, inputs []inputID) error {
	starts := []string{g.inStore(outputName + "/"), g.inStore(probeName + "/")}
	for _, id := range inputs {
		starts = append(starts, g.inStore(id.name()+"/"))
	}
	return g.cluster.Each(ctx, g.workers[:1], func(ctx context.Context, w *launch.Worker) error {
		_, err := removeObjectsMethod.Call(ctx, w.Agent, starts)
		return err
	})
}

// generateObjects writes the records from first up to end under a prefix.
func (a *agent) generateObjects(ctx context.Context, r generateRequest, first, end int64) (gensort.Checksum, error) {
	var mu sync.Mutex
	var checksum gensort.Checksum
	start := location.Join(r.Dirs[0], partName(r.Share.Index)+"-")
	a.noteWriting(start)
	threads, memory := r.Budget.UsableThreads(), r.Budget.Work()/2
	count := int(float64((end-first)*r.RecordSize)/objectBytes) + 1
	atOnce := int(max(min(int64(min(count, objectsAtOnce)), memory/output.UploadMemory(0, 0)), 1))
	err := parallel.Each(ctx, atOnce, count, func(_, i int) error {
		lo, hi := parallel.Share(end-first, count, i)
		options := gensort.GenerateOptions{
			Kind: r.Kind, Begin: gensort.Number{Lo: uint64(first + lo)}, Count: hi - lo, RecordSize: int(r.RecordSize),
			Threads: max(threads/atOnce, 1), Progress: func(bytes int64) { a.Progress.Add(bytes) },
		}
		draft := output.DraftOptions{Replace: true, Size: options.Count * r.RecordSize, Memory: memory / int64(atOnce)}
		return output.Publish(a.files(ctx), fmt.Sprintf("%s%06d", start, i), draft, func(w io.Writer) error {
			sum, err := gensort.Generate(ctx, w, options)
			mu.Lock()
			defer mu.Unlock()
			checksum = checksum.Add(sum)
			return err
		})
	})
	return checksum, err
}
