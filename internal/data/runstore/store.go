package runstore

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/mem"
)

// AttemptID is the number of the attempt at a task that made a run.
type AttemptID int64

// BlobID names a blob in a store.
type BlobID uint64

// Store holds one worker's runs, and serves them to its peers.
type Store struct {
	Format Format

	budget     mem.Budget
	sizes      writeSizes
	disks      disks
	writers    *writers            // of WriteRun
	probeBytes atomic.Int64        // served from ProbeBlob
	allowed    *semaphore.Weighted // bounds the memory in which Writers keep their runs; nil allows none

	mu       sync.RWMutex
	blobs    map[BlobID]*blob
	attempts map[AttemptID]*made
	// Close frees memory and origins. Drop cannot, because a merge or a peer may still be reading them.
	memory  [][]byte
	origins []Origin
	// blocks lends a buffer for building a whole block of a kept run, when a peer asks for only a part of the block.
	blocks sync.Pool
}

// blob is a sequence of bytes, in memory, in a kept run or in stripes.
type blob struct {
	id     BlobID
	memory []byte
	stripe int64 // the length of its stripes
	// These are guarded by the store's lock.
	kept    *KeptRun
	stripes []stripe
}

// made is what one attempt has put in the store.
type made struct {
	blobs []*blob
	runs  []Run
}

// NewStore returns a store that spreads its files over dirs.
func NewStore(fs disk.FS, dirs []string, format Format, budget mem.Budget) *Store {
	s := &Store{
		Format: format,
		blobs:  map[BlobID]*blob{}, attempts: map[AttemptID]*made{},
	}
	s.disks.fs = fs
	s.disks.onDrop = func(*DiskError) {}
	for _, dir := range dirs {
		s.disks.list = append(s.disks.list, &runDisk{dir: dir, flushed: time.Now()})
	}
	s.blocks.New = func() any { return new(make([]byte, format.Stride())) }
	s.SetBudget(budget)
	return s
}

// OnDrop sets the function to call when the store stops using a disk. The store holds no lock during that call,
// so the function may wait for the network. OnDrop must be called before the store is used.
func (s *Store) OnDrop(tell func(*DiskError)) { s.disks.onDrop = tell }

// SetBudget replaces the budget of a store that has no runs yet.
func (s *Store) SetBudget(budget mem.Budget) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget = budget
	s.sizes = sizeWrites(budget, s.Format, len(s.disks.list), s.disks.fs.Cold)
	s.disks.filesEach = max(min(s.sizes.mostWriters, disk.OpenFiles())/len(s.disks.list), 1)
	s.writers = s.newWriters()
}

// Expect tells a store that has no runs yet how many bytes of them will go to its disks. If the host's page cache has
// no room for them, it could only add two copies of every byte, so the store then bypasses it.
func (s *Store) Expect(bytes, hostMemory int64) {
	// The input and the output pass through the cache too.
	if room := (hostMemory - s.budget.Memory) / 2; bytes > max(room, 0) && hostMemory > 0 {
		s.disks.fs.Cold = true
		s.SetBudget(s.budget)
	}
}

// Buffers returns the pool from which the store takes its memory.
func (s *Store) Buffers() *mem.Pool { return s.disks.fs.Buffers }

// alloc returns memory that Close frees.
func (s *Store) alloc(size int64) ([]byte, error) {
	memory, err := s.Buffers().Get(int(size))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory = append(s.memory, memory)
	return memory, err
}

// newBlob adds a blob that belongs to an attempt. If memory is nil, the blob is on disk and starts empty.
func (s *Store) newBlob(attempt AttemptID, memory []byte) *blob {
	// Random ids cannot be mistaken for those of the worker's earlier incarnation.
	b := &blob{id: BlobID(rand.Uint64()), memory: memory, stripe: s.sizes.stripe}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[b.id] = b
	m := s.madeBy(attempt)
	m.blobs = append(m.blobs, b)
	return b
}

func (s *Store) madeBy(attempt AttemptID) *made {
	if s.attempts[attempt] == nil {
		s.attempts[attempt] = &made{}
	}
	return s.attempts[attempt]
}

// AddRun offers a run to the merges. Every map attempt adds at least one, and its runs are merged in the order added.
func (s *Store) AddRun(attempt AttemptID, r Run) {
	r.Attempt = attempt
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.madeBy(attempt)
	m.runs = append(m.runs, r)
}

// Runs returns how many runs an attempt has added.
func (s *Store) Runs(attempt AttemptID) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if m := s.attempts[attempt]; m != nil {
		return len(m.runs)
	}
	return 0
}

// RunsWithin returns every run, cut down to the slices of a group.
func (s *Store) RunsWithin(g Group) (runs []Run) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, m := range s.attempts {
		for _, r := range m.runs {
			runs = append(runs, r.within(g))
		}
	}
	return runs
}

// Threads returns how many threads the store's budget allows.
func (s *Store) Threads() int { return s.budget.UsableThreads() }

// DeviceOf returns the device that a range lies on, or zero if there is none.
func (s *Store) DeviceOf(r Range) disk.Device {
	if _, part, _ := s.find(r); part.file != nil { // the read will meet any error
		return part.file.Device()
	}
	return 0
}

// ReadDepth returns how many reads a device should have under way.
func (s *Store) ReadDepth(device disk.Device) int { return s.disks.fs.Disks.Depth(device, disk.Reads) }

// Disks returns how many directories the store spreads its files over.
func (s *Store) Disks() int { return len(s.disks.list) }

// Stripe returns the length of the stripes that a copy on disk is cut into.
func (s *Store) Stripe() int64 { return s.sizes.stripe }

// Drop forgets what an attempt made, and frees its space on the disks.
func (s *Store) Drop(attempt AttemptID) (err error) {
	var stripes []stripe
	s.mu.Lock()
	for _, b := range s.madeBy(attempt).blobs {
		stripes = append(stripes, b.stripes...)
		delete(s.blobs, b.id)
	}
	delete(s.attempts, attempt)
	s.mu.Unlock()
	for _, stripe := range stripes {
		if stripe.length > 0 && err == nil {
			err = stripe.file.Free(stripe.offset, stripe.length)
		}
	}
	return err
}

// Close frees everything. Nothing may be using the store.
func (s *Store) Close() error {
	err := s.disks.remove()
	for _, memory := range s.memory {
		err = errors.Join(err, s.Buffers().Put(memory))
	}
	for _, origin := range s.origins {
		err = errors.Join(err, origin.Close())
	}
	s.memory = nil
	s.origins = nil
	return errors.Join(err, s.Buffers().Trim())
}
