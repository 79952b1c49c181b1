package extsort

import "github.com/dsort/dsort/internal/data/record"

// Run is a sorted sequence of records that arrives in blocks.
type Run interface {
	// Next returns the next block of whole records, or io.EOF after the last one.
	// The block must stay unchanged until the following call.
	Next() ([]byte, error)
}

// Merger merges runs with a loser tree. Of equal keys, those of an earlier run come first.
type Merger struct {
	merger *record.Merger
	// A buffer too small for a record is filled from one, whose unread end is rest.
	one, rest []byte
	err       error
}

// NewMerger reads the first block of each run and returns their merger.
func NewMerger(runs []Run, options Options) (*Merger, error) {
	layout, err := options.layout()
	if err != nil {
		return nil, err
	}
	sources := make([]record.Run, len(runs))
	for i, run := range runs {
		sources[i] = run
	}
	merger, err := record.NewMerger(sources, layout)
	if err != nil {
		return nil, err
	}
	return &Merger{merger: merger, one: make([]byte, layout.Size)}, nil
}

// Read is that of an [io.Reader]. It fills p with as many whole records as fit. If not even one
// does, that record is spread over this call and the next ones.
func (m *Merger) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if len(m.rest) == 0 && m.err == nil {
		if len(p) >= len(m.one) {
			return m.merger.Read(p)
		}
		n, m.err = m.merger.Read(m.one)
		m.rest = m.one[:n]
	}
	if len(m.rest) == 0 {
		return 0, m.err
	}
	n = copy(p, m.rest)
	m.rest = m.rest[n:]
	return n, nil
}
