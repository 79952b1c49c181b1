package gensort

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/record"
)

// RecordSize is the number of bytes in one of gensort's records. The first ten are its key.
const RecordSize = 100

// Kind names a sort of record. The empty Kind is Binary.
type Kind string

// The kinds of record.
const (
	Binary    Kind = "binary"     // random bytes throughout
	ASCII     Kind = "ascii"      // lines of printable text: gensort -a
	Skew      Kind = "skew"       // Binary with long shared key prefixes: gensort -s
	ASCIISkew Kind = "ascii-skew" // ASCII with long shared key prefixes: gensort -a -s
	TeraGen   Kind = "teragen"    // Binary's keys with Hadoop's compressible payload
)

// The kinds that neither gensort nor Hadoop has. Their payloads are random.
const (
	Sorted   Kind = "sorted"   // the key is the record's number, big-endian
	Reversed Kind = "reversed" // Sorted's keys with every bit inverted
	Few      Kind = "few"      // 16 keys, equally likely
	Zipf     Kind = "zipf"     // 2^20 - 1 keys, of which the n-th likeliest has 1/n of the first one's chance
)

// Kinds returns the kinds of record that gensort and Hadoop make.
func Kinds() []Kind { return []Kind{Binary, ASCII, Skew, ASCIISkew, TeraGen} }

// AllKinds returns every kind of record: [Kinds], and then this package's own.
func AllKinds() []Kind {
	return []Kind{Binary, ASCII, Skew, ASCIISkew, TeraGen, Sorted, Reversed, Few, Zipf}
}

func (k Kind) isShaped() bool { return k == Sorted || k == Reversed || k == Few || k == Zipf }
func (k Kind) isText() bool   { return k == ASCII || k == ASCIISkew }

// check refuses a kind that is unknown, or has no records of the size.
func (k Kind) check(size int) error {
	switch shortestLine := keySize + len(lineEnd); {
	case k != "" && !slices.Contains(AllKinds(), k):
		return fmt.Errorf("record kind %q is not one of %v", k, AllKinds())
	case size < 1 || size > record.MaxSize:
		return fmt.Errorf("record size %d is not between 1 and %d", size, record.MaxSize)
	case k == TeraGen && size != RecordSize:
		return fmt.Errorf("%s records have %d bytes, not %d; choose another kind", k, RecordSize, size)
	case k.isText() && size < shortestLine:
		return fmt.Errorf("%s records need at least %d bytes for the key and CR LF, not %d", k, shortestLine, size)
	}
	return nil
}

// Number is the 128-bit number of a record, Hi * 2^64 + Lo. Its text is decimal.
type Number struct{ Hi, Lo uint64 }

// Add returns the number that comes count records after n, modulo 2^128.
func (n Number) Add(count uint64) Number {
	return Number(uint128(n).add(uint128{Lo: count}))
}

func (n Number) String() string { return uint128(n).text(10) }

// MarshalText returns n in decimal.
func (n Number) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads a decimal number.
func (n *Number) UnmarshalText(text []byte) error {
	value, ok := parseUint128(strings.TrimSpace(string(text)), 10)
	if !ok {
		return fmt.Errorf("record number %q is not a decimal number from 0 to 2^128 - 1", text)
	}
	*n = Number(value)
	return nil
}

// Fill fills dst, which must hold whole records, with those numbered from first on.
// It uses one thread and allocates nothing.
func Fill(dst []byte, kind Kind, first Number) error {
	return FillSized(dst, kind, RecordSize, first)
}

// FillSized is [Fill] for records of recordSize bytes, as [GenerateOptions] describes them.
func FillSized(dst []byte, kind Kind, recordSize int, first Number) error {
	if err := kind.check(recordSize); err != nil {
		return err
	}
	if err := checkWhole(dst, recordSize); err != nil {
		return err
	}
	if err := kind.checkNumbers(recordSize, first, int64(len(dst)/recordSize)); err != nil {
		return err
	}
	fillSized(dst, kind, recordSize, uint128(first))
	return nil
}

func checkWhole(records []byte, size int) error {
	if len(records)%size != 0 {
		return fmt.Errorf("%d bytes are not a whole number of %d-byte records", len(records), size)
	}
	return nil
}
