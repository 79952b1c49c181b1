package pairs

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"sync"
)

const (
	// MinMemory is the least that a Table works in.
	MinMemory = 8 << 20

	// batchSize is how many short pairs wait, so that the cache misses on their slots overlap.
	batchSize = 256
	minSlots  = 1 << 10
	minArena  = 256 << 10
	// maxSlots bounds the time that one spill takes, and maxArena keeps offsets within 32 bits.
	maxSlots = 1 << 27
	maxArena = 1<<32 - 1 - arenaReserve
	// bytesPerSlot counts a slot and, as at most three in four are used, its part in the sort.
	bytesPerSlot = slotSize + 16*3/4
	// arenaReserve is the most that one pair can add to the arena.
	arenaReserve = 3*nodeHeader + MaxKey + MaxValue + shortValue
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errPanicked = errors.New("a panic of Combine or Partition was recovered, but has lost pairs")
	errClosed   = errors.New("the table is closed")
)

// Partitioner returns a key's partition, which must be one of the table's. It may not change the key.
type Partitioner func(key []byte) (int, error)

// Options describes a Table.
type Options struct {
	Memory     int64 // outside the Go heap; at least MinMemory
	Partitions int   // at most 65,536, since a slot has two bytes for its partition
	// Partition, if set, takes the place of the keys' hash. It is never called within Spill.
	Partition Partitioner
	// Keys is how many keys to make room for at first. The room grows as far as Memory allows.
	Keys int
	// Combine, if set, returns one value that stands for two. It may change sum and append to it.
	Combine func(sum, value []byte) []byte
	// Spill is called when the table is full, and by Flush. It must call write with a Sink for the new run. The run
	// seldom has more than the expected bytes.
	Spill func(expected int64, write func(Sink) error) error
	// Failed is told the table's first error. From then on, pairs are dropped.
	Failed func(error)
}

// Table groups pairs by key in an open-addressing hash table. One goroutine fills it; any may close it.
type Table struct {
	batch    [batchSize]slot
	hashes   [batchSize]hash
	waiting  int
	spare    [16]byte
	added    int64
	epoch    uint16 // counts the calls of Seal
	warmedUp byte

	ctx     context.Context
	options Options

	mu       sync.Mutex
	err      error
	slots    []byte
	memory   int // for slots and the arena, less its reserve
	room     int // for new keys
	longKeys int
	arena    arena
}

// NewTable returns an empty table, which must be closed. Its spills stop when ctx ends.
func NewTable(ctx context.Context, options Options) (*Table, error) {
	t := &Table{ctx: ctx, options: options, memory: int(max(options.Memory, MinMemory)) - arenaReserve}
	if err := t.empty(min(options.Keys/3*4, t.memory/2/bytesPerSlot), minArena); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// Add copies a pair into the table.
func (t *Table) Add(key, value []byte) {
	if len(key) > shortKey || len(value) > shortValue {
		t.addLong(key, value)
		return
	}
	at := t.waiting % batchSize
	pair := &t.batch[at]
	lo, hi := load(widen(value, &t.spare), len(value))
	le.PutUint64(pair[:], lo)
	le.PutUint64(pair[8:], hi|uint64(len(value))<<(8*(valueTagAt-8))|uint64(t.epoch)<<(8*(epochAt-8)))
	lo, hi = shortKeyWords(widen(key, &t.spare))
	pair.setKeyWords(lo, hi)
	t.hashes[at] = hashOf(lo, hi)
	t.waiting++
	if t.waiting == batchSize {
		_ = t.locked(t.drain) // Failed has heard of it
	}
}

func shortKeyWords(key []byte) (lo, hi uint64) {
	lo, hi = load(key, len(key))
	return lo, hi | uint64(len(key)+1)<<56
}

// locked calls step unless the table has failed. Either way, it empties the batch.
func (t *Table) locked(step func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock() // also if Combine or Partition panics
	if t.err == nil {
		t.err = errPanicked // unless step returns
		t.err = step()
		if t.err != nil {
			t.options.Failed(t.err)
		}
	}
	t.waiting = 0
	return t.err
}

// drain moves the batch into the slots.
func (t *Table) drain() error {
	hashes := t.hashes[:t.waiting]
	t.added += int64(len(hashes))
	t.warmUp(hashes)
	combine := t.options.Combine
	for i, h := range hashes {
		pair := &t.batch[i]
		lo, hi := pair.keyWords()
		s := t.slot(t.probe(h.home(t.size()), lo, hi))
		switch {
		case s[keyTagAt] == 0:
			s.set(pair)
			t.room--
		case combine != nil && s[valueTagAt] != chained && s.epoch() == t.epoch:
			sum := combine(s.value(), pair.value())
			if len(sum) == int(s[valueTagAt]) && len(sum) > 0 && &sum[0] == &s[0] {
				continue
			}
			if err := t.replaceShort(s, sum); err != nil {
				return err
			}
		default:
			if err := t.extend(s, pair.value()); err != nil {
				return err
			}
		}
		if t.full() {
			if err := t.makeRoom(); err != nil {
				return err
			}
		}
	}
	return nil
}

// warmUp brings slots into the cache. Nothing waits for these loads, so many are under way at once.
func (t *Table) warmUp(hashes []hash) {
	slots, size := t.slots, t.size()
	var sum byte
	for _, h := range hashes {
		sum += slots[h.home(size)*slotSize]
	}
	t.warmedUp = sum
}

func (t *Table) size() int        { return int(uint(len(t.slots)) / slotSize) }
func (t *Table) slot(i int) *slot { return (*slot)(t.slots[i*slotSize:][:slotSize]) }
func (t *Table) full() bool       { return t.room == 0 || t.arena.free() < arenaReserve }

// probe returns the first slot from i on that is free or has the given key words.
func (t *Table) probe(i int, lo, hi uint64) int {
	for ; ; i++ {
		if i == t.size() {
			i = 0
		}
		if l, h := t.slot(i).keyWords(); (l^lo)|(h^hi) == 0 || h == 0 {
			return i
		}
	}
}

// addLong adds a pair that does not fit a slot.
func (t *Table) addLong(key, value []byte) {
	_ = t.locked(func() error { // Failed hears of any error
		if len(key) > MaxKey || len(value) > MaxValue {
			return sizeError(key, value)
		}
		// The batch may hold earlier values of this key.
		if err := t.drain(); err != nil {
			return err
		}
		t.added++
		s, isNew := t.claim(key)
		if isNew {
			t.chain(s, value, len(value))
		} else if err := t.extend(s, value); err != nil {
			return err
		}
		if t.full() {
			return t.makeRoom()
		}
		return nil
	})
}

// claim returns the slot of a key of any length. A new one has no value yet.
func (t *Table) claim(key []byte) (s *slot, isNew bool) {
	var lo, hi uint64
	isLong := len(key) > shortKey
	if isLong {
		lo = uint64(crc32.Checksum(key, castagnoli))
		hi = longKey<<56 | uint64(len(key))
	} else {
		lo, hi = shortKeyWords(widen(key, &t.spare))
	}
	for i := hashOf(lo, hi).home(t.size()); ; i++ {
		i = t.probe(i, lo, hi)
		s = t.slot(i)
		if s[keyTagAt] == 0 {
			break
		}
		if !isLong || bytes.Equal(t.key(s), key) {
			return s, false
		}
	}
	s.setKeyWords(lo, hi)
	s.setEpoch(t.epoch)
	t.room--
	if isLong {
		s.setOffset(longKeyAt, t.arena.add(key, len(key)))
		t.longKeys++
	}
	return s, true
}

func (t *Table) key(s *slot) []byte {
	if s[keyTagAt] == longKey {
		return t.arena.data(s.offset(longKeyAt))
	}
	return s[keyAt:][:s[keyTagAt]-1]
}

// chain makes value the only one in the slot's list.
func (t *Table) chain(s *slot, value []byte, capacity int) {
	node := t.arena.add(value, capacity)
	s[valueTagAt] = chained
	s.setOffset(headAt, node)
	s.setOffset(tailAt, node)
}

// replaceShort puts a combined value in the place of a slot's short one.
func (t *Table) replaceShort(s *slot, sum []byte) error {
	switch {
	case len(sum) > MaxValue:
		return sizeError(t.key(s), sum)
	case len(sum) > shortValue:
		t.chain(s, sum, min(2*len(sum), MaxValue))
	default:
		s[valueTagAt] = byte(copy(s[:shortValue], sum))
	}
	return nil
}

// extend adds a value to a key's list, or combines it with the last one there. If the combined value could exceed
// MaxValue, the two stay separate.
func (t *Table) extend(s *slot, value []byte) error {
	if s[valueTagAt] != chained {
		t.chain(s, s.value(), len(s.value()))
	}
	tail := s.offset(tailAt)
	last := t.arena.data(tail)
	if t.options.Combine == nil || s.epoch() != t.epoch || len(last)+len(value) > MaxValue {
		s.setEpoch(t.epoch)
		t.link(s, value, len(value))
		return nil
	}
	switch sum := t.options.Combine(last, slices.Clip(value)); {
	case len(sum) > MaxValue:
		return sizeError(t.key(s), sum)
	case len(sum) <= cap(last):
		t.arena.setData(tail, sum)
	default:
		t.arena.skip(tail)
		t.link(s, sum, min(2*len(sum), MaxValue))
	}
	return nil
}

func (t *Table) link(s *slot, value []byte, capacity int) {
	node := t.arena.add(value, capacity)
	t.arena.setNext(s.offset(tailAt), node)
	s.setOffset(tailAt, node)
}

// Seal keeps Combine from joining the values so far with any that come later.
func (t *Table) Seal() {
	_ = t.locked(func() error { // Failed hears of any error
		if err := t.drain(); err != nil {
			return err
		}
		t.epoch++
		if t.epoch == 0 {
			return t.spill()
		}
		return nil
	})
}

// Flush spills what is left, even if that is nothing, and returns how many pairs were added.
// The table takes no more after it.
func (t *Table) Flush() (added int64, err error) {
	err = t.locked(func() error {
		if err := t.drain(); err != nil {
			return err
		}
		return t.writeRun()
	})
	return t.added, errors.Join(err, t.Close())
}

// Close frees the table's memory. It waits for a call of Combine, Partition or Spill to end, and may be repeated.
func (t *Table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = errClosed
	return t.free()
}
