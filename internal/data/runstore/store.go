package runstore

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

// Store holds one worker's runs, and serves them to its peers.
type Store struct {
	Format Format

	threads int
	sizes   writeSizes
	disks   disks
	// buffers has a place for each writer of WriteRun. It is nil until it is first used.
	buffers    chan []byte
	probeBytes atomic.Int64        // served
	allowed    *semaphore.Weighted // the memory in which a Writer may keep its run, or nil

	mu       sync.RWMutex
	blobs    map[netshuffle.BlobID]*blob
	attempts map[sched.AttemptID]*made
	// memory is all that has been allocated. It stays until Close, because a reader may be in it.
	memory  [][]byte
	origins []Origin // likewise
	// blocks lends the memory for one block, to build one that a range has only a part of.
	blocks sync.Pool
}

// blob is a sequence of bytes, in memory, in a kept run or in stripes.
type blob struct {
	id     netshuffle.BlobID
	memory []byte
	// These are guarded by the store's lock.
	kept    *keptRun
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
		blobs:  map[netshuffle.BlobID]*blob{}, attempts: map[sched.AttemptID]*made{},
	}
	s.disks.fs, s.disks.onDrop = fs, func(*DiskError) {}
	for _, dir := range dirs {
		s.disks.list = append(s.disks.list, &runDisk{dir: dir, flushed: time.Now()})
	}
	s.blocks.New = func() any { return new(make([]byte, format.stride())) }
	s.SetBudget(budget)
	return s
}

// OnDrop has a function told of each disk that the store does without. It is called before the store is used.
func (s *Store) OnDrop(tell func(*DiskError)) { s.disks.onDrop = tell }

// SetBudget replaces the budget of a store that has no runs yet.
func (s *Store) SetBudget(budget mem.Budget) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.threads, s.sizes = budget.UsableThreads(), sizeWrites(budget, s.Format, len(s.disks.list), s.disks.fs.Cold)
	s.disks.filesEach = max(min(s.sizes.writers, disk.OpenFiles())/len(s.disks.list), 1)
	s.buffers = make(chan []byte, s.sizes.writers)
	for range s.sizes.writers {
		s.buffers <- nil
	}
}

// alloc returns memory that Close frees.
func (s *Store) alloc(size int64) ([]byte, error) {
	memory, err := mem.Alloc(int(size))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory = append(s.memory, memory)
	return memory, err
}

// newBlob adds a blob to an attempt's. Without memory it is on disk, and empty.
func (s *Store) newBlob(attempt sched.AttemptID, memory []byte) *blob {
	// Random ids cannot be mistaken for those of the worker's earlier life.
	b := &blob{id: netshuffle.BlobID(rand.Uint64()), memory: memory}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[b.id] = b
	m := s.madeBy(attempt)
	m.blobs = append(m.blobs, b)
	return b
}

func (s *Store) madeBy(attempt sched.AttemptID) *made {
	if s.attempts[attempt] == nil {
		s.attempts[attempt] = &made{}
	}
	return s.attempts[attempt]
}

// AddRun offers reducers a run. Every map attempt adds at least one, and they are merged in the order added.
func (s *Store) AddRun(attempt sched.AttemptID, r Run) {
	r.attempt = attempt
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.madeBy(attempt)
	m.runs = append(m.runs, r)
}

// Runs returns how many runs an attempt has added.
func (s *Store) Runs(attempt sched.AttemptID) int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if m := s.attempts[attempt]; m != nil {
		return len(m.runs)
	}
	return 0
}

// runsWithin returns a group's slices of every run.
func (s *Store) runsWithin(g Group) (runs []Run) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, m := range s.attempts {
		for _, r := range m.runs {
			runs = append(runs, r.within(g))
		}
	}
	return runs
}

// Index is runsWithin for peers.
func (s *Store) Index(group uint32) ([]byte, error) {
	return appendIndex(nil, s.runsWithin(groupOf(group))), nil
}

// atHand returns a blob's bytes if it is in memory, or its kept run. One on disk has neither.
func (s *Store) atHand(id netshuffle.BlobID) ([]byte, *keptRun) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if b := s.blobs[id]; b != nil {
		return b.memory, b.kept
	}
	return nil, nil
}

// find returns where a range is: in memory, or else in a part of one stripe.
func (s *Store) find(r netshuffle.Range) (memory []byte, part stripe, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	b, length := s.blobs[r.Blob], int64(r.Length)
	index, skip := r.Offset/s.sizes.stripe, r.Offset%s.sizes.stripe
	switch {
	case b == nil:
		return nil, part, fmt.Errorf("no run has the id %016x", r.Blob)
	case r.Offset < 0 || length <= 0:
	case r.Offset <= int64(len(b.memory))-length:
		return b.memory[r.Offset:][:length], part, nil
	case index < int64(len(b.stripes)) && skip+length <= b.stripes[index].length:
		return nil, stripe{b.stripes[index].file, b.stripes[index].offset + skip, length}, nil
	}
	return nil, part, fmt.Errorf("run %016x has no %d bytes in one piece at offset %d", r.Blob, r.Length, r.Offset)
}

// read is disk.File.ReadWithin for a range that is on disk.
func (s *Store) read(r netshuffle.Range, pages []byte) error {
	memory, part, err := s.find(r)
	if err != nil || memory != nil {
		copy(pages[r.Offset%disk.Align:], memory)
		return err
	}
	return part.file.failedRead(part.file.ReadWithin(pages, part.offset, r.Length))
}

// Open serves a range to a peer.
func (s *Store) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	if r.Blob == probeBlob {
		s.probeBytes.Add(int64(r.Length))
		return probeExtent(r)
	}
	length := int64(r.Length)
	if _, k := s.atHand(r.Blob); k != nil && r.Offset >= 0 && length > 0 && r.Offset <= k.length()-length {
		return netshuffle.Extent{Reader: keptRange{k, r.Offset, r.Offset + length}, Offset: r.Offset}, nil
	}
	memory, part, err := s.find(r)
	switch {
	case err != nil || memory != nil:
		return netshuffle.Extent{Bytes: memory}, err
	case s.disks.fs.Cold:
		return netshuffle.Extent{Reader: part, Offset: part.offset}, nil
	}
	file, err := part.file.Lend(part.offset, r.Length)
	return netshuffle.Extent{File: file, Offset: part.offset}, part.file.failedRead(err)
}

// ReadAt is asked for whole pages of the stripe's file, and reads only what the stripe has of them.
func (s stripe) ReadAt(pages []byte, offset int64) (int, error) {
	from, to := max(offset, s.offset), min(offset+int64(len(pages)), s.offset+s.length)
	if err := s.file.ReadWithin(pages[disk.AlignDown(from-offset):], from, int(to-from)); err != nil {
		return 0, s.file.failedRead(err)
	}
	return len(pages), nil
}

// Drop forgets what an attempt made, and frees its space on the disks.
func (s *Store) Drop(attempt sched.AttemptID) (err error) {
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
		err = errors.Join(err, mem.Free(memory))
	}
	for _, origin := range s.origins {
		err = errors.Join(err, origin.Close())
	}
	s.memory, s.origins = nil, nil
	return err
}
