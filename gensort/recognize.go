package gensort

import (
	"bytes"
	"io"

	"github.com/dsort/dsort/internal/data/record"
)

const (
	// sampleBytes is how much is compared at each end of the data. It is rounded up to whole records.
	sampleBytes = 4096
	// minEvidence is the least data from which options are guessed, since any ten bytes would pass for a Sorted record.
	minEvidence = 32
)

// IsGenerated reports whether data starts and ends as [Generate] would write it with some kind, record size and
// first record. Sorting such data, or adding other records to it, makes it something else.
//
// Few and Zipf records, most records of under 46 bytes and a lone Binary or Skew record do not show their number.
// They are recognized only if they start at 0 or at likely.Begin.
func IsGenerated(data *io.SectionReader, likely GenerateOptions) (bool, error) {
	e := ends{total: data.Size()}
	length := min(e.total, 2*record.MaxSize)
	e.head = make([]byte, length)
	e.tail = make([]byte, length)
	if length == 0 {
		return true, nil
	}
	if _, err := data.ReadAt(e.head, 0); err != nil {
		return false, err
	}
	if _, err := data.ReadAt(e.tail, e.total-length); err != nil {
		return false, err
	}
	begin := uint128(likely.Begin)
	if e.total < minEvidence {
		return e.areOf(likely.Kind, likely.size(), begin), nil
	}
	for size := 1; size <= int(min(e.total, record.MaxSize)); size++ {
		if e.total%int64(size) != 0 {
			continue
		}
		if e.overlap(size) {
			return true, nil
		}
		for _, kind := range AllKinds() {
			for _, first := range [...]uint128{{}, begin, shownNumber(kind, e.head[:size])} {
				if e.areOf(kind, size, first) {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// ends is the start and the end of some data. Each holds two records of any size, if the data does.
type ends struct {
	head, tail []byte
	total      int64
}

// areOf reports whether both ends are those of the given records.
func (e ends) areOf(kind Kind, size int, first uint128) bool {
	if kind.check(size) != nil || e.total%int64(size) != 0 {
		return false
	}
	// A key is the same at every size that holds it, and rules out most guesses at little cost.
	short := make([]byte, min(size, RecordSize))
	fillSized(short, kind, len(short), first)
	if !bytes.HasPrefix(e.head, short[:min(size, keySize)]) {
		return false
	}
	want := make([]byte, min((sampleBytes+size-1)/size*size, len(e.head)))
	fillSized(want, kind, size, first)
	if !bytes.HasPrefix(e.head, want) {
		return false
	}
	before := (e.total - int64(len(want))) / int64(size)
	fillSized(want, kind, size, first.add(uint128{Lo: uint64(before)}))
	return bytes.HasSuffix(e.tail, want)
}

// overlap recognizes Binary and Skew records, whatever their numbers: under the mask, each payload repeats the one
// before it, moved by one field. See formatBinary.
func (e ends) overlap(size int) bool {
	if size < 4*fieldSize || len(e.head) < 2*size {
		return false
	}
	length := min(max(sampleBytes/size, 2), len(e.head)/size) * size
	for _, records := range [...][]byte{e.head[:length], e.tail[len(e.tail)-length:]} {
		for ; len(records) > size; records = records[size:] {
			for at := 2 * fieldSize; at < min(size, RecordSize); at++ {
				moved := at - fieldSize
				if records[at]^binaryMask[at] != records[size+moved]^binaryMask[moved] {
					return false
				}
			}
		}
	}
	return true
}

// shownNumber returns the number that a record spells out if it is of the given kind, or zero.
func shownNumber(kind Kind, rec []byte) (number uint128) {
	switch {
	case kind == Sorted || kind == Reversed:
		for _, b := range rec[:min(len(rec), keySize)] {
			if kind == Reversed {
				b = ^b
			}
			number = number.mul(uint128{Lo: 256}).add(uint128{Lo: uint64(b)})
		}
	case (kind.isText() || kind == TeraGen) && len(rec) >= numberEnd:
		number, _ = parseUint128(string(rec[numberStart:numberEnd]), 16) // a wrong guess fails the comparison
	}
	return number
}
