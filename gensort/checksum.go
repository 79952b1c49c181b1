package gensort

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// Checksum is the 128-bit sum, Hi * 2^64 + Lo, of the CRC-32 of each of a set of records.
// Their order does not matter, so a sort preserves it. Its text is hexadecimal, as valsort prints it.
type Checksum struct{ Hi, Lo uint64 }

// Sum returns the checksum of records of recordSize bytes each. It panics unless they are whole.
// It uses one thread and allocates nothing.
func Sum(records []byte, recordSize int) (sum Checksum) {
	if err := checkWhole(records, recordSize); err != nil {
		panic("gensort.Sum: " + err.Error())
	}
	// Short calls cannot overflow, and do not hold up the garbage collector.
	for batch := range slices.Chunk(records, 4096*recordSize) {
		sum = sum.Add(Checksum{Lo: sumCRCs(batch, recordSize)})
	}
	return sum
}

// sumCRCsGo adds up the IEEE CRC-32 of every whole record. It cannot overflow on fewer than 2^32 of them.
func sumCRCsGo(records []byte, size int) (total uint64) {
	for ; len(records) >= size; records = records[size:] {
		total += uint64(crc32.ChecksumIEEE(records[:size]))
	}
	return total
}

// Add returns the checksum of both sets of records together.
func (c Checksum) Add(other Checksum) Checksum {
	return Checksum(uint128(c).add(uint128(other)))
}

func (c Checksum) String() string { return uint128(c).text(16) }

// MarshalText returns c in lower-case hexadecimal, without leading zeros.
func (c Checksum) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads hexadecimal digits in any letter case, with or without 0x.
func (c *Checksum) UnmarshalText(text []byte) error {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(text))), "0x")
	value, ok := parseUint128(digits, 16)
	if !ok {
		return fmt.Errorf("checksum %q is not a hexadecimal number of up to 32 digits", text)
	}
	*c = Checksum(value)
	return nil
}
