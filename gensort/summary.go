package gensort

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Summary describes a sequence of records, each compared with the one just before it.
//
// To start one, set its Format or leave it zero; then call Add and Append in the sequence's order.
// They write into First and Last, so a plain copy of a Summary is good only until the next call.
type Summary struct {
	Format         Format   `json:"format,omitzero"`
	Records        int64    `json:"records"`
	Checksum       Checksum `json:"checksum"`
	Duplicates     int64    `json:"duplicates"`      // records whose key equals the one before
	Unordered      int64    `json:"unordered"`       // records whose key is below the one before
	FirstUnordered int64    `json:"first_unordered"` // index of the first of those; 0 if there is none
	First          []byte   `json:"first,omitempty"` // the first record
	Last           []byte   `json:"last,omitempty"`  // the last record
}

// Sorted reports whether no record is out of order.
func (s Summary) Sorted() bool { return s.Unordered == 0 }

// Add extends the sequence by a block of whole records. It uses one thread, keeps no reference to
// the block, and without typed keys allocates only for the sequence's first block.
func (s *Summary) Add(records []byte) error {
	order, err := s.order()
	if err != nil {
		return err
	}
	if err := checkWhole(records, order.Size); err != nil || len(records) == 0 {
		return err
	}
	prev := s.Last
	if s.Records == 0 {
		prev = records[:order.Size]
		records = records[order.Size:]
		s.First = append(s.First[:0], prev...)
		s.Records = 1
		s.Checksum = Sum(prev, order.Size)
	}
	for piece := range slices.Chunk(records, max(1, cachedBytes/order.Size)*order.Size) {
		s.Checksum = s.Checksum.Add(Sum(piece, order.Size))
		below, equal := order.count(prev, piece)
		if below > 0 && s.Sorted() {
			s.FirstUnordered = s.Records + order.firstBelow(prev, piece)
		}
		s.Unordered += below
		s.Duplicates += equal
		s.Records += int64(len(piece) / order.Size)
		prev = piece[len(piece)-order.Size:]
	}
	s.Last = append(s.Last[:0], prev...)
	return nil
}

// Append extends the sequence by the one that next describes, as if its records were added.
// An empty next changes nothing. The zero Summary takes on the Format of next; otherwise they must agree.
func (s *Summary) Append(next Summary) error {
	nextOrder, err := next.order()
	if err != nil || next.Records == 0 {
		return err
	}
	if s.Records == 0 && s.Format == (Format{}) {
		s.Format = next.Format
	}
	order, err := s.order()
	switch {
	case err != nil:
		return err
	case order.Layout != nextOrder.Layout || order.ignoreCase != nextOrder.ignoreCase:
		return fmt.Errorf("a summary of format %+v cannot follow one of format %+v", next.Format, s.Format)
	case next.Records > math.MaxInt64-s.Records:
		return fmt.Errorf("the summaries count more than %d records", math.MaxInt64)
	}
	if s.Records == 0 {
		s.First = append(s.First[:0], next.First...)
	} else {
		below, equal := order.count(s.Last, next.First)
		s.addUnordered(below, s.Records)
		s.Duplicates += equal
	}
	s.addUnordered(next.Unordered, s.Records+next.FirstUnordered)
	s.Duplicates += next.Duplicates
	s.Records += next.Records
	s.Checksum = s.Checksum.Add(next.Checksum)
	s.Last = append(s.Last[:0], next.Last...)
	return nil
}

func (s *Summary) addUnordered(count, first int64) {
	if count > 0 && s.Sorted() {
		s.FirstUnordered = first
	}
	s.Unordered += count
}

// reset empties s and keeps its buffers.
func (s *Summary) reset(format Format) {
	*s = Summary{Format: format, First: s.First[:0], Last: s.Last[:0]}
}

// order returns the order of s's records, or an error if no sequence has such a summary.
func (s *Summary) order() (order, error) {
	order, err := s.Format.order()
	if err != nil {
		return order, err
	}
	pairs := max(0, s.Records-1)
	switch {
	case min(s.Records, s.Duplicates, s.Unordered, s.FirstUnordered) < 0,
		s.Unordered > pairs, s.Duplicates > pairs-s.Unordered, s.FirstUnordered > pairs,
		s.Sorted() != (s.FirstUnordered == 0),
		s.Records == 0 && s.Checksum != Checksum{}:
		return order, errors.New("the summary's counts contradict each other")
	case s.Records > 0 && (len(s.First) != order.Size || len(s.Last) != order.Size):
		return order, fmt.Errorf("the summary's first and last records do not have %d bytes", order.Size)
	}
	return order, nil
}

// SummarySize is the number of bytes in a summary as valsort stores it.
const SummarySize = summaryNumbers*16 + 2*RecordSize

const summaryNumbers = 5

// counts returns the numbers that a stored summary starts with. The checksum follows them.
func (s *Summary) counts() [summaryNumbers - 1]*int64 {
	return [...]*int64{&s.FirstUnordered, &s.Unordered, &s.Records, &s.Duplicates}
}

// MarshalBinary returns s as valsort -o writes it. That format holds only 100-byte records.
// An empty summary is all zeros.
func (s Summary) MarshalBinary() ([]byte, error) {
	order, err := s.order()
	if err != nil {
		return nil, err
	}
	if order.Size != RecordSize {
		return nil, fmt.Errorf("a summary file holds records of %d bytes, not %d", RecordSize, order.Size)
	}
	data := make([]byte, SummarySize)
	if s.Records == 0 {
		return data, nil
	}
	// A number is its high half and then its low half, each little-endian.
	for i, count := range s.counts() {
		binary.LittleEndian.PutUint64(data[16*i+8:], uint64(*count))
	}
	binary.LittleEndian.PutUint64(data[64:], s.Checksum.Hi)
	binary.LittleEndian.PutUint64(data[72:], s.Checksum.Lo)
	copy(data[80:], s.First)
	copy(data[80+RecordSize:], s.Last)
	return data, nil
}

// UnmarshalBinary reads one summary as valsort -o writes it. A stored summary has no Format, so s keeps its own.
func (s *Summary) UnmarshalBinary(data []byte) error {
	if len(data) != SummarySize {
		return fmt.Errorf("a summary has %d bytes, not %d", SummarySize, len(data))
	}
	read := Summary{Format: s.Format}
	for i, count := range read.counts() {
		*count = int64(binary.LittleEndian.Uint64(data[16*i+8:]))
		if binary.LittleEndian.Uint64(data[16*i:]) != 0 || *count < 0 {
			return errors.New("the summary counts 2^63 records or more")
		}
	}
	read.Checksum = Checksum{Hi: binary.LittleEndian.Uint64(data[64:]), Lo: binary.LittleEndian.Uint64(data[72:])}
	if read.Records > 0 {
		read.First = slices.Clone(data[80 : 80+RecordSize])
		read.Last = slices.Clone(data[80+RecordSize:])
	}
	if _, err := read.order(); err != nil {
		return err
	}
	*s = read
	return nil
}
