// Package crcsum adds up the CRC-32 of each of many fixed-width records.
package crcsum

import "hash/crc32"

// Sum returns the sum of the IEEE CRC-32 of every whole record in records.
// It cannot overflow on fewer than 2^32 records.
func Sum(records []byte, size int) uint64 { return sum(records, size) }

func sumGo(records []byte, size int) (total uint64) {
	for ; len(records) >= size; records = records[size:] {
		total += uint64(crc32.ChecksumIEEE(records[:size]))
	}
	return total
}
