package runstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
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
	stores  [2]*Store
	holders map[int]sched.Holder
	origins [runs]origin
	want    [partitions][]byte // each partition's slices, in order
}

type origin struct{ changed, closed atomic.Bool }

func (o *origin) Recheck(outcome error) error {
	if o.changed.Load() {
		return errors.New("the input changed")
	}
	return outcome
}

func (o *origin) Close() error {
	o.closed.Store(true)
	return nil
}

func newPair(t *testing.T, fs disk.FS, inMemory bool, plan Plan) *pair {
	p := &pair{t: t, holders: map[int]sched.Holder{}}
	var nodes [2]*netshuffle.Node
	var addresses []string
	for i := range p.stores {
		budget := mem.Budget{Memory: mem.MinBudget, Threads: 2, Networked: true}
		store := NewStore(fs, []string{t.TempDir(), t.TempDir()}, FormatFor(recordSize), budget)
		node, err := netshuffle.Listen(netshuffle.Options{
			Listen: "127.0.0.1:0", Token: "the token of a test", Store: store, Transport: netshuffle.TCP,
		})
		must(t, err)
		t.Cleanup(func() { must(t, errors.Join(node.Close(), store.Close())) })
		p.stores[i], nodes[i], addresses = store, node, append(addresses, fmt.Sprint("127.0.0.1:", node.Port()))
	}
	p.Exchange = NewExchange(p.stores[0], nodes[0], 0)
	t.Cleanup(func() { must(t, p.Close()) })
	plan.Own = Group{Count: partitions}
	p.Follow(plan)
	p.SetPeers(addresses)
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
		holder := sched.Holder{Worker: sched.WorkerID(task % 2), Attempt: sched.AttemptID(task + 1)}
		run := Records{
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
	plan   Plan
	memory int64
}{
	"streams":           {memory: plenty},
	"extra passes":      {memory: MergeOutputBytes},
	"windows":           {plan: Plan{Windows: WindowPlan{Partitions: 2, Bytes: 1 << 20, Memory: plenty}}},
	"one window fits":   {plan: Plan{Windows: WindowPlan{Partitions: 2, Bytes: 6 << 20, Memory: 7 << 20}}},
	"windows too large": {plan: Plan{Windows: WindowPlan{Partitions: 4, Bytes: 1 << 20, Memory: 6 << 20}}},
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
				first, b := p.stores[task%2].attempts[p.holders[task].Attempt].blobs[0].stripes[0], []byte{0}
				must(t, first.file.ReadAt(b, first.offset+7))
				must(t, first.file.WriteAt([]byte{b[0] ^ 1}, first.offset+7))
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
		p := newPair(t, disk.FS{}, true, Plan{})
		p.origins[task].changed.Store(true)
		err := p.read(3, plenty)
		lost, ok := errors.AsType[*RunError](err)
		if !ok || lost.Task != task || !strings.Contains(err.Error(), "the input changed") {
			t.Errorf("run %d has changed, and the merge got %v", task, err)
		}
	}
}

func TestAnyRangeOfAKeptRunHasTheBytesOfTheWhole(t *testing.T) {
	p := newPair(t, disk.FS{}, true, Plan{})
	run := p.store.runsWithin(p.own)[0]
	read := func(start, end int64) []byte {
		extent, err := p.store.Open(netshuffle.Range{Blob: run.blob, Offset: start, Length: int(end - start)})
		must(t, err)
		pages := make([]byte, pagesFor(start, end))
		_, err = extent.Reader.ReadAt(pages, disk.AlignDown(start))
		must(t, err)
		return pages[start%disk.Align:][:end-start]
	}
	length := run.bound(partitions)
	whole, random := read(0, length), rand.New(rand.NewPCG(1, 2))
	for range 300 {
		start := random.Int64N(length)
		if random.IntN(2) == 0 { // close to a CRC
			start = max(run.bound(random.IntN(partitions)+1)-1-random.Int64N(6), 0)
		}
		end := min(start+1+random.Int64N(1<<random.IntN(19)), length)
		if !bytes.Equal(read(start, end), whole[start:end]) {
			t.Fatalf("bytes %d to %d differ", start, end)
		}
	}
	if _, err := p.store.Open(netshuffle.Range{Blob: run.blob, Offset: length - 1, Length: 2}); err == nil {
		t.Error("a range past the end was served")
	}
	must(t, p.store.Close())
	if !p.origins[0].closed.Load() {
		t.Error("the store has not closed its runs' origins")
	}
}

func TestCopiesOutliveTheirHolder(t *testing.T) {
	for _, memory := range []int64{0, 2 << 20, plenty} {
		t.Run(fmt.Sprint(memory), func(t *testing.T) {
			if volume, _ := disk.VolumeOf(t.TempDir()); volume.InMemory() && memory < plenty {
				t.Skip("no copies go to a file system in memory")
			}
			plan := Plan{Prefetch: PrefetchPlan{Incoming: 1 << 20, Memory: memory}}
			p := newPair(t, disk.FS{Cold: true}, false, plan)
			copied := func() (count int) {
				p.mu.Lock()
				defer p.mu.Unlock()
				for _, sources := range p.copies {
					select {
					case <-sources[0].pending.done:
						count++
					default:
					}
				}
				return count
			}
			for deadline := time.Now().Add(time.Minute); copied() < runs/2; time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("only %d runs were copied", copied())
				}
			}
			p.SetPeers(make([]string, 2))
			for partition := range partitions {
				must(t, p.read(partition, plenty))
			}
		})
	}
}

func TestOnlyWhatTheSecondPassCannotFetchIsCopied(t *testing.T) {
	plan := PrefetchPlan{Input: 1000, Output: 1000, Incoming: 750}
	for _, c := range []struct {
		now  pace
		want bool
	}{
		{pace{seconds: 1, linkRate: 10}, false},                         // nothing is known of the disks
		{pace{seconds: 1, linkRate: 1000, read: 100}, false},            // the second pass will take 10 s
		{pace{seconds: 1, linkRate: 50, read: 100}, true},               // in which this link carries 500
		{pace{seconds: 1, linkRate: 50, read: 100, copied: 400}, false}, // which is more than is left
	} {
		if got := plan.wantsCopy(c.now); got != c.want {
			t.Errorf("%+v: got %v", c.now, got)
		}
	}
}

func TestASlowDiskGetsFewStripes(t *testing.T) {
	d := disks{filesEach: 2, list: []*runDisk{{dir: t.TempDir()}, {dir: t.TempDir()}}}
	defer func() { must(t, d.remove()) }()
	// A stripe takes one tick on the first disk, and four on the second.
	const writers, ticks = 8, 100
	due, counts := make([][]stripe, ticks+4), map[*runDisk]int{}
	for tick, free := 0, writers; tick < ticks; tick, free = tick+1, 0 {
		for _, s := range due[tick] {
			d.finish(s, s.length)
			free++
		}
		for range free {
			s, err := d.place(disk.Align)
			must(t, err)
			end := tick + 1 + 3*slices.Index(d.list, s.file.disk)
			due[end] = append(due[end], s)
			counts[s.file.disk]++
		}
	}
	if fast, slow := counts[d.list[0]], counts[d.list[1]]; slow == 0 || fast < 3*slow || len(d.list[0].files) > 2 {
		t.Errorf("%d stripes in %d files on the fast disk, and %d on the slow one", fast, len(d.list[0].files), slow)
	}
}

func TestAnIndexIsReadBackOrRefused(t *testing.T) {
	want := []Run{{attempt: 3, blob: 1 << 63, stripe: 1 << 20, bounds: []int64{70, 70, 1 << 40}}}
	index := appendIndex(nil, want)
	if got, err := parseIndex(index); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, %v", got, err)
	}
	for cut := 1; cut < len(index); cut++ {
		if _, err := parseIndex(index[:cut]); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Errorf("its first %d bytes gave %v", cut, err)
		}
	}
}
