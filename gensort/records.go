// Package gensort generates and validates the records of the sort benchmark.
//
// The records, checksums and summary files are byte for byte those of Ordinal's gensort and
// valsort 1.5; the TeraGen kind is that of Apache Hadoop. A record depends only on its kind and its
// number, so any part of a data set can be made anywhere. Validation also takes other record layouts.
package gensort

import (
	"fmt"
	"slices"
	"strings"
)

// RecordSize is the number of bytes in a generated record. The first ten are its key.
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

// Kinds returns every kind of record.
func Kinds() []Kind { return []Kind{Binary, ASCII, Skew, ASCIISkew, TeraGen} }

func (k Kind) check() error {
	if k != "" && !slices.Contains(Kinds(), k) {
		return fmt.Errorf("record kind %q is not one of %v", k, Kinds())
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
	if err := kind.check(); err != nil {
		return err
	}
	if err := checkWhole(dst, RecordSize); err != nil {
		return err
	}
	fill(dst, kind, uint128(first))
	return nil
}

func checkWhole(records []byte, size int) error {
	if len(records)%size != 0 {
		return fmt.Errorf("%d bytes are not a whole number of %d-byte records", len(records), size)
	}
	return nil
}
