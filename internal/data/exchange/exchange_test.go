package exchange

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/deepdisk"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const recordSize, partitions, runs = 100, 4, 6

// pair is a worker that merges all partitions, and a peer that has every other run.
type pair struct {
	*Exchange
	t       *testing.T
	stores  [2]*runstore.Store
	holders map[int]Holder
	origins [runs]origin
	want    [partitions][]byte // each partition's slices, in order
}

type origin struct{ changed atomic.Bool }

func (o *origin) Recheck(outcome error) error {
	if o.changed.Load() {
		return errors.New("the input changed")
	}
	return outcome
}

func (o *origin) Close() error { return nil }

// onePeer is a network that leads straight to one other store.
type onePeer struct{ store *runstore.Store }

func (n onePeer) Index(_ context.Context, _ string, group uint32) ([]byte, error) {
	return n.store.Index(group)
}

func (n onePeer) Fetch(_ context.Context, _ string, ranges []runstore.Range, into [][]byte) error {
	for i, r := range ranges {
		if len(ranges) > MaxBatch || r.Length > MaxRange {
			return errors.New("the request is too large")
		}
		if err := n.read(r, into[i][:r.Length]); err != nil {
			return &UnservedError{Blob: r.Blob, Err: err}
		}
	}
	return nil
}

func (n onePeer) read(r runstore.Range, dst []byte) error {
	extent, err := n.store.Open(r)
	switch {
	case err != nil:
	case extent.File != nil:
		_, err = extent.File.ReadAt(dst, extent.Offset)
	case extent.Reader != nil:
		var pages []byte
		if pages, err = mem.Alloc(int(pagesFor(extent.Offset, extent.Offset+int64(r.Length)))); err != nil {
			return err
		}
		_, err = extent.Reader.ReadAt(pages, disk.AlignDown(extent.Offset))
		copy(dst, pages[extent.Offset%disk.Align:])
		err = errors.Join(err, mem.Free(pages))
	default:
		copy(dst, extent.Bytes)
	}
	return err
}

func newPair(t *testing.T, fs disk.FS, inMemory bool, plan Lookahead) *pair {
	p := &pair{t: t, holders: map[int]Holder{}}
	for i := range p.stores {
		budget := mem.Budget{Memory: mem.MinBudget, Threads: 2, Networked: true}
		p.stores[i] = runstore.NewStore(fs, []string{t.TempDir(), t.TempDir()}, runstore.FormatFor(recordSize), budget)
		t.Cleanup(func() { must(t, p.stores[i].Close()) })
	}
	p.Exchange = New(p.stores[0], onePeer{p.stores[1]}, 0)
	t.Cleanup(func() { must(t, p.Close()) })
	plan.Own = runstore.Group{Count: partitions}
	p.Follow(plan)
	p.SetPeers([]string{"self", "peer"})
	random := rand.NewChaCha8([32]byte{})
	for task := range runs {
		// Slices are empty, short, exactly one block, and longer than a stripe.
		sizes, cuts := []int{0, 3, p.store.Format.Payload / recordSize, 14_000}, []int{0}
		for i := range partitions {
			cuts = append(cuts, cuts[i]+sizes[(i+task)%len(sizes)])
		}
		data := make([]byte, cuts[partitions]*recordSize)
		_, _ = random.Read(data)
		for i := range partitions {
			p.want[i] = append(p.want[i], data[cuts[i]*recordSize:cuts[i+1]*recordSize]...)
		}
		holder := Holder{Worker: WorkerID(task % 2), Attempt: runstore.AttemptID(task + 1)}
		run := runstore.Records{
			Attempt: holder.Attempt, Size: recordSize, Cuts: cuts, Meter: &meter.Meter{},
			Gather: func(dst []byte, rank int) int { return copy(dst, data[rank*recordSize:]) / recordSize },
		}
		if inMemory {
			p.stores[holder.Worker].KeepRun(run, &p.origins[task])
		} else {
			must(t, p.stores[holder.Worker].WriteRun(t.Context(), run))
		}
		p.holders[task] = holder
	}
	p.SetHolders(p.holders)
	return p
}

// concatenate stands for a merge, and shows the order of the runs.
func concatenate(dst io.Writer, runs []record.Run) error {
	for _, run := range runs {
		for block, err := run.Next(); !errors.Is(err, io.EOF); block, err = run.Next() {
			if err == nil {
				_, err = dst.Write(block)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pair) read(partition int, memory int64) error {
	var got bytes.Buffer
	req := Request{Partition: partition, Attempt: 99, Memory: memory, Meter: &meter.Meter{}, Premerge: concatenate}
	err := p.Read(p.t.Context(), req, func(runs []record.Run) error {
		if size := Bytes(runs); size != int64(len(p.want[partition])) {
			p.t.Errorf("partition %d is said to have %d bytes", partition, size)
		}
		return concatenate(&got, runs)
	})
	if err == nil && !bytes.Equal(got.Bytes(), p.want[partition]) {
		p.t.Errorf("partition %d has the wrong bytes", partition)
	}
	return err
}

const plenty = 20 << 20

var readers = map[string]struct {
	plan   Lookahead
	memory int64
}{
	"streams":           {memory: plenty},
	"extra passes":      {memory: runstore.MergeOutputBytes},
	"windows":           {plan: Lookahead{Windows: WindowPlan{Partitions: 2, Bytes: 1 << 20, Memory: plenty}}},
	"one window fits":   {plan: Lookahead{Windows: WindowPlan{Partitions: 2, Bytes: 6 << 20, Memory: 7 << 20}}},
	"windows too large": {plan: Lookahead{Windows: WindowPlan{Partitions: 4, Bytes: 1 << 20, Memory: 6 << 20}}},
}

func TestEveryWayOfReadingGivesTheSlicesInOrder(t *testing.T) {
	for name, reader := range readers {
		for _, place := range []string{"memory", "warm", "cold"} {
			t.Run(name+"/"+place, func(t *testing.T) {
				p := newPair(t, disk.FS{Cold: place == "cold"}, place == "memory", reader.plan)
				for _, partition := range []int{2, 0, 1, 3, 0} {
					must(t, p.read(partition, reader.memory))
				}
			})
		}
	}
}

func TestAFailureSaysWhatIsToBlame(t *testing.T) {
	for name, reader := range readers {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, disk.FS{}, false, reader.plan)
			blame := func(task int) {
				t.Helper()
				err := p.read(0, reader.memory)
				if lost, ok := errors.AsType[*RunError](err); !ok || lost.Task != task {
					t.Errorf("got %v, want the loss of run %d", err, task)
				}
			}
			flip := func(task int) {
				sources, err := p.askHolders(t.Context(), p.own, map[int]Holder{task: p.holders[task]})
				must(t, err)
				extent, err := p.stores[task%2].Open(runstore.Range{Blob: sources[task][0].Blob, Offset: 7, Length: 1})
				must(t, err)
				b := []byte{0}
				_, err = extent.File.ReadAt(b, extent.Offset)
				must(t, err)
				_, err = extent.File.WriteAt([]byte{b[0] ^ 1}, extent.Offset)
				must(t, err)
			}
			for _, task := range []int{2, 3} {
				flip(task)
				blame(task)
				must(t, p.DropWindows(t.Context()))
				flip(task)
			}
			must(t, p.stores[1].Drop(p.holders[5].Attempt))
			blame(5)
			p.SetPeers(make([]string, 2))
			if _, ok := errors.AsType[*PeerError](p.read(0, reader.memory)); !ok {
				t.Error("an absent peer is not blamed")
			}
		})
	}
}

func TestAKeptRunIsLostWhenItsInputChanges(t *testing.T) {
	for _, task := range []int{2, 3} { // this worker's, and the peer's
		p := newPair(t, disk.FS{}, true, Lookahead{})
		p.origins[task].changed.Store(true)
		err := p.read(3, plenty)
		lost, ok := errors.AsType[*RunError](err)
		if !ok || lost.Task != task || !strings.Contains(err.Error(), "the input changed") {
			t.Errorf("run %d has changed, and the merge got %v", task, err)
		}
	}
}

func TestCopiesOutliveTheirHolder(t *testing.T) {
	for _, memory := range []int64{0, 2 << 20, plenty} {
		t.Run(fmt.Sprint(memory), func(t *testing.T) {
			if volume, _ := disk.VolumeOf(t.TempDir()); volume.InMemory() && memory < plenty {
				t.Skip("no copies go to a file system in memory")
			}
			synctest.Test(t, func(t *testing.T) {
				plan := Lookahead{Prefetch: PrefetchPlan{Incoming: 1 << 20, Memory: memory}}
				p := newPair(t, disk.FS{Cold: true}, false, plan)
				synctest.Wait() // until the copiers have nothing left to do
				if copied := len(p.copies); copied != runs/2 {
					t.Fatalf("%d runs were copied", copied)
				}
				p.SetPeers(make([]string, 2))
				for partition := range partitions {
					must(t, p.read(partition, plenty))
				}
			})
		})
	}
}

func TestOnlyWhatTheSecondPassCannotFetchIsCopied(t *testing.T) {
	plan := PrefetchPlan{Input: 1000, Output: 1000, Incoming: 750}
	for _, c := range []struct {
		now  progress
		want bool
	}{
		{progress{seconds: 1, linkRate: 10}, false},                         // nothing is known of the disks
		{progress{seconds: 1, linkRate: 1000, read: 100}, false},            // the second pass will take 10 s
		{progress{seconds: 1, linkRate: 50, read: 100}, true},               // in which this link carries 500
		{progress{seconds: 1, linkRate: 50, read: 100, copied: 400}, false}, // which is more than is left
	} {
		if got := plan.wantsCopy(c.now); got != c.want {
			t.Errorf("%+v: got %v", c.now, got)
		}
	}
}

func TestWorkMovesToTheFirstPassIfTheSecondIsShortOfCores(t *testing.T) {
	for _, c := range []struct {
		name           string
		cpuSeconds     float64
		memory, copied int64
		want           bool
	}{
		{"cores to spare", 0.05, 750, 0, false},
		{"busy cores, and memory for copies", 0.2, 750, 0, true},
		{"busy cores, but copies would go to disk", 0.2, 0, 0, false},
		{"too few cores", 0.5, 0, 0, true},
		{"no idle cores in the first pass either", 0.9, 750, 0, false},
		{"the passes are even", 0.7, 750, 375, false},
	} {
		plan := PrefetchPlan{Input: 1000, Output: 1000, Incoming: 750, Memory: c.memory}
		now := progress{seconds: 1, cpuSeconds: c.cpuSeconds, threads: 1, linkRate: 1000, read: 100, copied: c.copied}
		if got := plan.wantsCopy(now); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestReadingSlicesKeepsADeepDeviceBusy(t *testing.T) {
	const read, reads = 32 << 10, 10 * deepdisk.Depth
	synctest.Test(t, func(t *testing.T) {
		device := deepdisk.New("read")
		fs := disk.FS{Cold: true, Disks: &disk.Disks{}, Fault: device.Serve}
		budget := mem.Budget{Memory: mem.MinBudget, Threads: 1}
		store := runstore.NewStore(fs, []string{t.TempDir()}, runstore.FormatFor(recordSize), budget)
		must(t, store.WriteRun(t.Context(), runstore.Records{
			Attempt: 1, Size: recordSize, Cuts: []int{0, 1000}, Meter: &meter.Meter{},
			Gather: func(dst []byte, _ int) int { return len(dst) / recordSize },
		}))
		x := New(store, nil, 0)
		run := x.newSource(store.RunsWithin(runstore.Group{Count: 1})[0], Holder{}, 0)
		pages, err := mem.Alloc(reads * read)
		must(t, err)
		device.WantBusy(t, func() error {
			f, all := x.newFetcher(t.Context(), 1, &x.running), newArrival()
			for i := range reads {
				f.ask(run, 0, read, pages[i*read:], all)
			}
			all.finish(nil, false)
			return all.await(t.Context(), &meter.Meter{})
		})
		must(t, errors.Join(x.Close(), store.Close(), mem.Free(pages)))
	})
}

func TestInputYieldsOnlyToCopiesOnDiskThatLag(t *testing.T) {
	plan := PrefetchPlan{Input: 1000, Output: 1000, Incoming: 750}
	for _, c := range []struct {
		name string
		now  progress
		want bool
	}{
		// The second pass takes 10 s, in which the link carries 350. So 400 are to be copied, and half of them by now.
		{"behind", progress{seconds: 6, linkRate: 35, read: 500, copied: 100, copiedToDisk: 100}, true},
		{"on time", progress{seconds: 7.1, linkRate: 35, read: 500, copied: 210, copiedToDisk: 210}, false},
		{"in memory", progress{seconds: 5, linkRate: 35, read: 500, copied: 100}, false},
		{"a fast link", progress{seconds: 6, linkRate: 100, read: 500, copied: 100, copiedToDisk: 100}, false},
	} {
		if got := plan.isBehind(c.now); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
