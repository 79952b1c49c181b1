package runstore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/test/deepdisk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const recordSize = 100

func newStore(fs disk.FS, dirs ...string) *Store {
	return NewStore(fs, dirs, FormatFor(recordSize), mem.Budget{Memory: mem.MinBudget, Threads: 2})
}

func randomRecords(cuts ...int) Records {
	data := make([]byte, cuts[len(cuts)-1]*recordSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return Records{
		Attempt: 1, Size: recordSize, Cuts: cuts, Meter: &meter.Meter{},
		Gather: func(dst []byte, rank int) int { return copy(dst, data[rank*recordSize:]) / recordSize },
	}
}

type origin struct{ closed bool }

func (o *origin) Recheck(outcome error) error { return outcome }

func (o *origin) Close() error {
	o.closed = true
	return nil
}

// The worker reports a dropped disk to the master, which may take as long as the network's timeout.
func TestADroppedDiskIsReportedWithoutThePlacementLock(t *testing.T) {
	for name, fail := range map[string]func(*Store, *stripeFile) error{
		"place": func(s *Store, _ *stripeFile) error {
			must(t, os.Remove(s.disks.list[1].dir))
			_, err := s.disks.place(disk.Align)
			return err
		},
		"write": func(_ *Store, f *stripeFile) error { return f.failedWrite(syscall.EIO) },
		"read":  func(_ *Store, f *stripeFile) error { return f.failedRead(syscall.EIO) },
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(disk.FS{}, t.TempDir(), t.TempDir())
			defer func() { must(t, store.Close()) }()
			reports := 0
			store.OnDrop(func(*DiskError) {
				reports++
				if !store.disks.mu.TryLock() {
					t.Error("the placement lock is held during the report")
					return
				}
				store.disks.mu.Unlock()
			})
			first, err := store.disks.place(disk.Align)
			must(t, err)
			if err := fail(store, first.file); reports != 1 {
				t.Errorf("got %d reports after %v, want one", reports, err)
			}
		})
	}
}

func TestAnyRangeOfAKeptRunHasTheBytesOfTheWhole(t *testing.T) {
	store, input := newStore(disk.FS{}, t.TempDir()), &origin{}
	// The slices are empty, short, exactly one block, and many blocks.
	const partitions = 4
	store.KeepRun(randomRecords(0, 0, 3, 3+store.Format.Payload/recordSize, 15_000), input)
	run := store.RunsWithin(Group{Count: partitions})[0]
	read := func(start, end int64) []byte {
		extent, err := store.Open(Range{Blob: run.Blob, Offset: start, Length: int(end - start)})
		must(t, err)
		pages := make([]byte, disk.AlignUp(end)-disk.AlignDown(start))
		_, err = extent.Reader.ReadAt(pages, disk.AlignDown(start))
		must(t, err)
		return pages[start%disk.Align:][:end-start]
	}
	length := run.Bound(partitions)
	whole, random := read(0, length), rand.New(rand.NewPCG(1, 2))
	for range 300 {
		start := random.Int64N(length)
		if random.IntN(2) == 0 { // close to a CRC
			start = max(run.Bound(random.IntN(partitions)+1)-1-random.Int64N(6), 0)
		}
		end := min(start+1+random.Int64N(1<<random.IntN(19)), length)
		if !bytes.Equal(read(start, end), whole[start:end]) {
			t.Fatalf("bytes %d to %d differ", start, end)
		}
	}
	if _, err := store.Open(Range{Blob: run.Blob, Offset: length - 1, Length: 2}); err == nil {
		t.Error("a range past the end was served")
	}
	must(t, store.Close())
	if !input.closed {
		t.Error("the store has not closed its runs' origins")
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
	want := []Run{{Attempt: 3, Blob: 1 << 63, Stripe: 1 << 20, bounds: []int64{70, 70, 1 << 40}}}
	index := appendIndex(nil, want)
	if got, err := ParseIndex(index); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, %v", got, err)
	}
	for cut := 1; cut < len(index); cut++ {
		if _, err := ParseIndex(index[:cut]); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Errorf("its first %d bytes gave %v", cut, err)
		}
	}
}

func TestWritingRunsKeepsADeepDeviceBusy(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes more than a gigabyte")
	}
	run := randomRecords(0, deepdisk.Depth*coldWrite/recordSize*999/1000)
	synctest.Test(t, func(t *testing.T) {
		device := deepdisk.New("write")
		fs := disk.FS{Cold: true, Disks: &disk.Disks{}, Fault: device.Serve}
		s := NewStore(fs, []string{t.TempDir()}, FormatFor(recordSize), mem.Budget{Memory: 1e9, Threads: 2})
		device.WantBusy(t, func() error {
			// A worker writes two runs at once.
			return parallel.Each(t.Context(), 2, 12, func(int, int) error { return s.WriteRun(t.Context(), run) })
		})
		must(t, s.Close())
	})
}

func TestOnlyRunsThatTheCacheCannotHoldBypassIt(t *testing.T) {
	for _, c := range []struct {
		runs, host int64
		want       bool
	}{{1e9, 24e9, false}, {20e9, 24e9, true}, {1e9, mem.MinBudget, true}, {20e9, 0, false}} {
		s := newStore(disk.FS{}, t.TempDir())
		s.Expect(c.runs, c.host)
		run := randomRecords(0, 1000)
		must(t, s.WriteRun(t.Context(), run))
		extent, err := s.Open(Range{Blob: s.RunsWithin(Group{Count: 1})[0].Blob, Length: 1})
		if direct := extent.Reader != nil; err != nil || direct != c.want {
			t.Errorf("%+v: direct is %v, %v", c, direct, err)
		}
		must(t, s.Close())
	}
}
