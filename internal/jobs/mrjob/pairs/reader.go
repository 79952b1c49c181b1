package pairs

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/dsort/dsort/internal/data/record"
)

var errMalformed = errors.New("a run holds a malformed record")

// Reader walks the records of a run.
type Reader struct {
	run record.Run
	// The current record lies in data, which is the run's block or, if it crossed a block's end, joined.
	data                       []byte
	start, keyAt, valueAt, end int
	// rest is what follows in the block, while data is joined.
	rest, joined []byte
	ended        bool
	err          error
}

// NewReader returns a reader that stands before the first record.
func NewReader(run record.Run) *Reader { return &Reader{run: run} }

// Key and Value return the current pair, which is valid until Next is called.
func (r *Reader) Key() []byte   { return r.data[r.keyAt:r.valueAt] }
func (r *Reader) Value() []byte { return r.data[r.valueAt:r.end:r.end] }

// Err returns what made Next fail, or nil at the end of the run.
func (r *Reader) Err() error { return r.err }

// Next moves to the next record, and reports whether there is one.
func (r *Reader) Next() bool {
	if at := r.end; at+2 <= len(r.data) {
		keyLen, valueLen := int(r.data[at]), int(r.data[at+1])
		if end := at + 2 + keyLen + valueLen; keyLen|valueLen < 0x80 && end <= len(r.data) {
			r.start = at
			r.keyAt = at + 2
			r.valueAt = at + 2 + keyLen
			r.end = end
			return true
		}
	}
	return r.nextSlowly()
}

// nextSlowly takes a record that is long, or is not whole in data.
func (r *Reader) nextSlowly() bool {
	block := r.data[r.end:]
	if len(block) == 0 {
		block = r.rest
	}
	r.data = nil
	r.rest = nil
	r.joined = r.joined[:0]
	r.end = 0
	for r.err == nil && !r.ended {
		if len(r.joined) == 0 && r.missing(block) <= 0 {
			r.data = block
			return true
		}
		for len(block) > 0 && r.err == nil {
			n := min(r.missing(r.joined), len(block))
			r.joined = append(r.joined, block[:n]...)
			block = block[n:]
			if r.missing(r.joined) == 0 {
				r.data = r.joined
				r.rest = block
				return true
			}
		}
		if r.err == nil {
			block = r.nextBlock()
		}
	}
	r.start = 0
	r.keyAt = 0
	r.valueAt = 0
	r.end = 0
	return false
}

func (r *Reader) nextBlock() []byte {
	block, err := r.run.Next()
	r.ended = err == io.EOF //nolint:errorlint // A failure that wraps io.EOF must not end the run.
	if !r.ended {
		r.err = err
	} else if len(r.joined) > 0 {
		r.err = errMalformed
	}
	return block
}

// missing notes the bounds of the record at the start of b, and returns a minimum of how many of its bytes b lacks.
func (r *Reader) missing(b []byte) int {
	keyLen, first := binary.Uvarint(b)
	valueLen, second := binary.Uvarint(b[max(first, 0):])
	if first < 0 || second < 0 || keyLen > MaxKey || valueLen > MaxValue {
		r.err = errMalformed
	}
	if r.err != nil || first == 0 || second == 0 {
		return 1
	}
	r.start = 0
	r.keyAt = first + second
	r.valueAt = r.keyAt + int(keyLen)
	r.end = r.valueAt + int(valueLen)
	return r.end - len(b)
}
