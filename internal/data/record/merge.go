package record

import (
	"bytes"
	"fmt"
	"io"
)

// Run is a sorted sequence of records that arrives in blocks.
type Run interface {
	// Next returns the next block of whole records, or io.EOF after the last one.
	// The block must stay unchanged until the following call.
	Next() ([]byte, error)
}

// cursor is a place in a run's current block. The assembly knows its shape.
type cursor struct {
	block []byte
	at    int
	// ahead is the node of the record after the current one, if the block has one. Only the amd64 kernel uses it, and
	// keeps it up to date, so that the next matches need not wait for that record to come from the cache.
	ahead Node
}

// Merger merges runs with a loser tree. Of equal keys, those of an earlier run come first.
type Merger struct {
	layout Layout
	// typed makes the two halves of a node. It is nil for a plain key.
	typed   *[2]window
	runs    []Run
	cursors []cursor
	tree    *LoserTree
	live    int
	err     error
}

// NewMerger reads the first block of each run and returns their merger.
func NewMerger(runs []Run, layout Layout) (*Merger, error) {
	keys, err := layout.Keys()
	if err != nil {
		return nil, err
	}
	m := &Merger{layout: keys.layout, runs: runs, cursors: make([]cursor, len(runs)), live: len(runs)}
	if keys.fields != nil {
		m.typed = &[2]window{keys.words[0], keys.fields.window(8, CachedBytes, layout.Size)}
	}
	heads := make([]Node, len(runs))
	for i := range runs {
		head, err := m.refill(Source(i))
		if err != nil {
			return nil, err
		}
		heads[i] = head
	}
	var tie func(a, b Source) int
	switch {
	case layout.KeySize <= CachedBytes:
	case m.typed != nil:
		rest := keys.windows(CachedBytes, 8)
		tie = func(a, b Source) int { return compareWindows(rest, m.record(a), m.record(b)) }
	default:
		key := func(source Source) []byte { return m.layout.PlainKey(m.record(source)) }
		tie = func(a, b Source) int { return bytes.Compare(key(a), key(b)) }
	}
	m.tree = NewLoserTree(heads, tie)
	return m, nil
}

// Read fills p with as many whole records as fit. It returns io.EOF after the last record, and
// io.ErrShortBuffer if p cannot hold one.
func (m *Merger) Read(p []byte) (n int, err error) {
	p = p[:len(p)-len(p)%m.layout.Size]
	for m.err == nil && m.live > 0 && n < len(p) {
		source, _ := m.tree.Winner()
		if m.live == 1 {
			c := &m.cursors[source]
			copied := copy(p[n:], c.block[c.at:])
			c.at += copied
			n += copied
		} else {
			n += mergeRecords(m, p[n:])
			source, _ = m.tree.Winner()
		}
		if c := m.cursors[source]; c.at == len(c.block) {
			var head Node
			head, m.err = m.refill(source)
			if m.err == nil {
				m.tree.Replace(head)
			}
		}
	}
	switch {
	case n > 0 || m.err != nil:
		return n, m.err
	case m.live == 0:
		return 0, io.EOF
	}
	return 0, io.ErrShortBuffer
}

// record returns a source's block from its current record on.
func (m *Merger) record(source Source) []byte {
	c := &m.cursors[source]
	return c.block[c.at:]
}

// head returns the node of a source whose current record starts rec.
func (m *Merger) head(source Source, rec []byte) Node {
	if m.typed == nil {
		return Head(source, m.layout.PlainKey(rec))
	}
	head := Node{m.typed[0].of(rec), uint64(source)}
	if m.layout.KeySize > 8 {
		head.Lo |= m.typed[1].of(rec)
	}
	return head
}

// refill moves a source on to its next block that has records.
func (m *Merger) refill(source Source) (Node, error) {
	for {
		block, err := m.runs[source].Next()
		switch {
		case err == io.EOF: //nolint:errorlint // A failure that wraps io.EOF must not end the run
			m.live--
			return Drained(source), nil
		case err != nil:
			return Node{}, err
		case len(block)%m.layout.Size != 0:
			return Node{}, fmt.Errorf("run %d gave a block of %d bytes, not whole records of %d",
				source, len(block), m.layout.Size)
		case len(block) > 0:
			second := block[min(m.layout.Size, len(block)-m.layout.Size):]
			m.cursors[source] = cursor{block: block, ahead: m.head(source, second)}
			return m.head(source, block), nil
		}
	}
}
