package pairs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/mem"
)

// spillBuffer gathers small records, so that the sink is not called for each.
const spillBuffer = 8 << 10

// Sink takes a run, partition by partition.
type Sink interface {
	io.Writer
	// EndPartition is called once for every partition, with the size of its longest record or a little more.
	EndPartition(longest int) error
}

// writeRun hands the table to Spill. It must be emptied before it is used again.
func (t *Table) writeRun() error {
	slots, err := t.compact()
	if err != nil {
		return err
	}
	return t.options.Spill(t.runBytes(), func(sink Sink) error { return t.write(slots, sink) })
}

// write sorts compacted slots into a sink.
func (t *Table) write(slots []byte, sink Sink) error {
	keyOffset := partitionAt
	if t.options.Partitions <= 1<<8 {
		keyOffset++ // a byte that is always zero would only shorten the sort's view of the keys
	}
	sorted, err := record.Sort(t.ctx, slots,
		record.Layout{Size: slotSize, KeyOffset: keyOffset, KeySize: slotSize - keyOffset}, 1)
	if err != nil {
		return err
	}
	alike, free, err := new(mem.Pool).GetWords(t.longKeys)
	if err != nil {
		return errors.Join(err, sorted.Close())
	}
	w := spiller{
		ctx: t.ctx, arena: &t.arena, sink: sink, buffer: make([]byte, 0, spillBuffer+2*slotSize), alike: alike[:0],
	}
	gathered := make([]byte, batchSize*slotSize)
	for rank := 0; rank < sorted.Len() && w.err == nil; {
		n := sorted.Gather(gathered, rank)
		for i := range n {
			w.putSlot((*slot)(gathered[i*slotSize:]))
		}
		rank += n
	}
	w.putAlike()
	w.moveTo(t.options.Partitions)
	return errors.Join(w.err, sorted.Close(), free())
}

// compact moves the slots in use to the front, makes them ready to be sorted, and returns them.
func (t *Table) compact() ([]byte, error) {
	used := 0
	for i := range t.size() {
		s := t.slot(i)
		t.slot(used).set(s)
		used += (int(s[keyTagAt]) + 0xff) >> 8 // this avoids a branch that could not be predicted
	}
	for i := range used {
		s := t.slot(i)
		partition := hashOf(s.keyWords()).partition(t.options.Partitions)
		if t.options.Partition != nil {
			var err error
			if partition, err = t.options.Partition(t.key(s)); err != nil {
				return nil, err
			}
		}
		binary.BigEndian.PutUint16(s[partitionAt:], uint16(partition))
		if s[keyTagAt] == longKey {
			copy(s[keyAt:keyTagAt], t.key(s))
		}
	}
	return t.slots[:used*slotSize], nil
}

// spiller turns sorted slots into records.
type spiller struct {
	ctx       context.Context
	arena     *arena
	sink      Sink
	buffer    []byte
	partition int
	longest   int
	err       error

	// alike holds long keys that the sort could not tell apart, because they all have the partition and the first bytes
	// of like. An element has the key's offset in its high half, and the offset of its first value in its low half.
	alike []uint64
	like  slot
}

func (w *spiller) putSlot(s *slot) {
	if len(w.alike) > 0 && !bytes.Equal(s[partitionAt:], w.like[partitionAt:]) {
		w.putAlike()
	}
	if partition := int(binary.BigEndian.Uint16(s[partitionAt:])); partition != w.partition {
		w.moveTo(partition)
	}
	keyLen, valueLen := int(s[keyTagAt])-1, int(s[valueTagAt])
	switch {
	case s[keyTagAt] == longKey:
		w.like = *s
		w.alike = append(w.alike, uint64(s.offset(longKeyAt))<<32|uint64(s.offset(headAt)))
	case valueLen == chained:
		w.putList(s[keyAt:][:keyLen], s.offset(headAt))
	default:
		// Moves of a fixed size, whose excess is overwritten, need no call and no branch.
		record := w.buffer[len(w.buffer):][:2+slotSize]
		record[0] = byte(keyLen)
		record[1] = byte(valueLen)
		*(*[16]byte)(record[2:]) = [16]byte(s[keyAt:])
		*(*[16]byte)(record[2+keyLen:]) = [16]byte(s[:])
		w.buffer = w.buffer[:len(w.buffer)+2+keyLen+valueLen]
		if len(w.buffer) >= spillBuffer {
			w.flush()
		}
	}
}

func (w *spiller) putAlike() {
	key := func(entry uint64) []byte { return w.arena.data(offset(entry >> 32)) }
	slices.SortFunc(w.alike, func(a, b uint64) int { return bytes.Compare(key(a), key(b)) })
	for _, entry := range w.alike {
		w.putList(key(entry), offset(entry))
	}
	w.alike = w.alike[:0]
}

func (w *spiller) putList(key []byte, node offset) {
	for ; node != 0 && w.err == nil; node = w.arena.next(node) {
		if w.arena.skipped(node) {
			continue
		}
		value := w.arena.data(node)
		var header [2 * binary.MaxVarintLen32]byte
		n := binary.PutUvarint(header[:], uint64(len(key)))
		n += binary.PutUvarint(header[n:], uint64(len(value)))
		w.put(header[:n])
		w.put(key)
		w.put(value)
		w.longest = max(w.longest, n+len(key)+len(value))
	}
}

func (w *spiller) put(data []byte) {
	for len(w.buffer)+len(data) >= spillBuffer {
		room := spillBuffer - len(w.buffer)
		w.buffer = append(w.buffer, data[:room]...)
		data = data[room:]
		w.flush()
	}
	w.buffer = append(w.buffer, data...)
}

func (w *spiller) flush() {
	if w.err == nil {
		w.err = context.Cause(w.ctx)
	}
	if w.err == nil {
		_, w.err = w.sink.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
}

// moveTo ends the partitions before the given one.
func (w *spiller) moveTo(partition int) {
	w.flush()
	for ; w.partition < partition && w.err == nil; w.partition++ {
		w.err = w.sink.EndPartition(max(w.longest, slotSize))
		w.longest = 0
	}
}
