package runstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

// Store holds one worker's runs. It keeps no file open between reads, so their number is free of the
// process's limit.
type Store struct {
	Format Format
	fs     storage.FS
	dirs   []string
	// Peers and the worker's own merges draw on separate allowances of open files, so that a stalled
	// peer cannot hold up the merges.
	serving, reading chan struct{}

	mu       sync.RWMutex
	blobs    map[netshuffle.BlobID]*Blob
	attempts map[sched.AttemptID]*made
	memory   [][]byte
	nextDir  int
}

// made is what one attempt has put in the store.
type made struct {
	blobs []*Blob
	runs  [][]Slice // each by partition
}

// NewStore returns a store that spreads its files over dirs.
func NewStore(fs storage.FS, dirs []string, format Format) *Store {
	limit := unix.Rlimit{Cur: 256}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // a cautious guess stands otherwise
	open := min(max(limit.Cur/16, 1), 1024)
	return &Store{
		Format: format, fs: fs, dirs: dirs,
		serving: make(chan struct{}, open), reading: make(chan struct{}, open),
		blobs: map[netshuffle.BlobID]*Blob{}, attempts: map[sched.AttemptID]*made{},
	}
}

// Disks returns the number of directories that consecutive files take turns on.
func (s *Store) Disks() int { return len(s.dirs) }

// OpenFiles returns how many files one task may have open.
func (s *Store) OpenFiles() int { return cap(s.reading) }

// Blob is a file or a piece of memory that holds slices.
type Blob struct {
	ID netshuffle.BlobID
	// While it is being filled, a blob has either Memory or a File, which its maker closes.
	Memory []byte
	File   *storage.File
	path   string
}

// NewFile adds an empty file to an attempt's blobs.
func (s *Store) NewFile(attempt sched.AttemptID) (*Blob, error) {
	b := s.add(attempt, nil)
	var err error
	b.File, err = s.fs.Create(b.path)
	return b, err
}

// NewMemory adds a piece of memory to an attempt's blobs.
func (s *Store) NewMemory(attempt sched.AttemptID, size int64) (*Blob, error) {
	memory, err := mem.Alloc(int(max(size, 1)))
	if err != nil {
		return nil, err
	}
	return s.add(attempt, memory), nil
}

func (s *Store) add(attempt sched.AttemptID, memory []byte) *Blob {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Random ids cannot be mistaken for those of the worker's earlier life.
	b := &Blob{ID: netshuffle.BlobID(rand.Uint64()), Memory: memory}
	if memory != nil {
		s.memory = append(s.memory, memory)
	} else {
		b.path = filepath.Join(s.dirs[s.nextDir%len(s.dirs)], fmt.Sprintf("run-%d-%016x", attempt, b.ID))
		s.nextDir++
	}
	s.blobs[b.ID] = b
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

// AddRun offers reducers a run, as its slices by partition; those left out at the end are empty.
// Every map attempt adds at least one run. Reducers take them in the order added.
func (s *Store) AddRun(attempt sched.AttemptID, byPartition []Slice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.madeBy(attempt)
	m.runs = append(m.runs, byPartition)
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

// Slices returns a partition's slice of every run.
func (s *Store) Slices(partition int) []Slice {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var list []Slice
	for attempt, m := range s.attempts {
		for _, byPartition := range m.runs {
			var slice Slice
			if partition < len(byPartition) {
				slice = byPartition[partition]
			}
			slice.Attempt = attempt
			list = append(list, slice)
		}
	}
	return list
}

// Index is Slices for peers.
func (s *Store) Index(partition uint32) ([]byte, error) {
	return binary.Append(nil, binary.LittleEndian, s.Slices(int(partition)))
}

// ParseIndex decodes what Index returns.
func ParseIndex(index []byte) ([]Slice, error) {
	list := make([]Slice, len(index)/binary.Size(Slice{}))
	n, err := binary.Decode(index, binary.LittleEndian, list)
	if err != nil || n != len(index) || slices.ContainsFunc(list, func(s Slice) bool { return s.Offset < 0 || s.Bytes < 0 }) {
		return nil, errors.New("malformed list of slices")
	}
	return list, nil
}

func (s *Store) blob(id netshuffle.BlobID) (*Blob, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if b := s.blobs[id]; b != nil {
		return b, nil
	}
	return nil, fmt.Errorf("no run has the id %016x", id)
}

// Memory returns a blob's bytes if it is in memory, and otherwise nil.
func (s *Store) Memory(id netshuffle.BlobID) []byte {
	if b, err := s.blob(id); err == nil {
		return b.Memory
	}
	return nil
}

// ReadAt fills p from a blob that is a file.
func (s *Store) ReadAt(id netshuffle.BlobID, p []byte, offset int64) error {
	b, err := s.blob(id)
	if err != nil {
		return err
	}
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	f, err := s.fs.Open(b.path)
	if err != nil {
		return err
	}
	return cmp.Or(f.ReadAt(p, offset), f.Close())
}

// Open serves a range to a peer.
func (s *Store) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	b, err := s.blob(r.Blob)
	if err != nil {
		return netshuffle.Extent{}, err
	}
	if b.Memory != nil {
		if err := checkRange(r, int64(len(b.Memory)), "a run in memory"); err != nil {
			return netshuffle.Extent{}, err
		}
		return netshuffle.Extent{Bytes: b.Memory[r.Offset:][:r.Length]}, nil
	}
	s.serving <- struct{}{}
	f, err := s.fs.Open(b.path)
	if err != nil {
		<-s.serving
		return netshuffle.Extent{}, err
	}
	release := func() {
		// The peer has its bytes and checks them, so nothing here can matter to the job.
		if s.fs.Cold {
			_ = f.Evict(r.Offset, storage.AlignUp(int64(r.Length)))
		}
		_ = f.Close()
		<-s.serving
	}
	info, err := f.OS.Stat()
	if err == nil {
		err = checkRange(r, info.Size(), b.path)
	}
	if err != nil {
		release()
		return netshuffle.Extent{}, err
	}
	return netshuffle.Extent{File: f.OS, Offset: r.Offset, Release: release}, nil
}

func checkRange(r netshuffle.Range, size int64, name string) error {
	if r.Offset < 0 || r.Length < 0 || r.Offset > size-int64(r.Length) {
		return fmt.Errorf("%s has %d bytes, not %d from offset %d", name, size, r.Length, r.Offset)
	}
	return nil
}

// Drop forgets what an attempt made and removes its files. Its memory stays until Close,
// because a reader may still be in it.
func (s *Store) Drop(attempt sched.AttemptID) error {
	s.mu.Lock()
	blobs := s.madeBy(attempt).blobs
	delete(s.attempts, attempt)
	for _, b := range blobs {
		delete(s.blobs, b.ID)
	}
	s.mu.Unlock()
	return remove(blobs)
}

// removers is how many files are removed at once. Freeing a file's cached pages takes CPU time.
const removers = 8

func remove(blobs []*Blob) error {
	return parallel.Each(context.Background(), removers, len(blobs), func(_, i int) error {
		if err := os.Remove(blobs[i].path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// Close frees everything. Nothing may be using the store.
func (s *Store) Close() error {
	err := remove(slices.Collect(maps.Values(s.blobs)))
	for _, memory := range s.memory {
		err = cmp.Or(err, mem.Free(memory))
	}
	return err
}
