package pairs

import (
	"bytes"
	"errors"
	"io"
	"math/bits"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/mem"
)

// mergeBuffer is how many bytes of records are handed on at a time.
const mergeBuffer = 128 << 10

// Merge writes the records of sorted runs as one. Of equal keys, those of an earlier run come first.
// For each run it takes longest bytes outside the Go heap, to join records that cross blocks.
func Merge(dst io.Writer, runs []record.Run, longest int) error {
	joints, err := mem.Alloc(len(runs) * longest)
	if err != nil {
		return err
	}
	m := merger{readers: make([]Reader, len(runs))}
	for i, run := range runs {
		m.readers[i] = Reader{run: run, joined: joints[i*longest:][:0:longest]}
	}
	return errors.Join(m.mergeTo(dst), mem.Free(joints))
}

type merger struct {
	readers []Reader
	spare   [16]byte
	err     error
}

func (m *merger) mergeTo(dst io.Writer) error {
	heads := make([]record.Node, len(m.readers))
	for i := range heads {
		heads[i] = m.advance(record.Source(i))
	}
	tree := record.NewLoserTree(heads, func(a, b record.Source) int {
		if key := m.readers[a].Key(); len(key) >= record.CachedBytes {
			return bytes.Compare(key, m.readers[b].Key())
		}
		return 0
	})
	buffer := make([]byte, mergeBuffer+slotSize)
	used := 0
	for source, live := tree.Winner(); live && m.err == nil; source, live = tree.Winner() {
		r := &m.readers[source]
		if record := r.data[r.start:r.end]; len(record) <= slotSize && cap(record) >= slotSize {
			(*slot)(buffer[used:]).set((*slot)(record[:slotSize]))
			used += len(record)
		} else {
			for used+len(record) > mergeBuffer && m.err == nil {
				record = record[copy(buffer[used:mergeBuffer], record):]
				_, m.err = dst.Write(buffer[:mergeBuffer])
				used = 0
			}
			used += copy(buffer[used:], record)
		}
		if used >= mergeBuffer && m.err == nil {
			_, m.err = dst.Write(buffer[:used])
			used = 0
		}
		tree.Replace(m.advance(source))
	}
	if m.err == nil {
		_, m.err = dst.Write(buffer[:used])
	}
	return m.err
}

// advance moves a source to its next record and returns its node. The last byte that the node caches
// is the key's length, as far as it is cached, so nodes alone put shorter keys in order.
func (m *merger) advance(source record.Source) record.Node {
	r := &m.readers[source]
	if !r.Next() {
		m.err = errors.Join(m.err, r.Err())
		return record.Drained(source)
	}
	key := r.Key()
	lo, hi := load(widen(key, &m.spare), min(len(key), record.CachedBytes-1))
	length := uint64(min(len(key), record.CachedBytes))
	return record.Node{Hi: bits.ReverseBytes64(lo), Lo: bits.ReverseBytes64(hi) | length<<32 | uint64(source)}
}
