// Package codectest makes data that looks like the runs that are shuffled.
package codectest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/dsort/dsort/gensort"
)

// BlockSize is the length of a run's block.
const BlockSize = 64 << 10

// Run returns blocks of sorted records, each with a checksum and padding.
func Run(tb testing.TB, kind gensort.Kind, blocks int) []byte {
	const perBlock = BlockSize / gensort.RecordSize
	unsorted := make([]byte, blocks*perBlock*gensort.RecordSize)
	if err := gensort.Fill(unsorted, kind, gensort.Number{}); err != nil {
		tb.Fatal(err)
	}
	records := slices.SortedFunc(slices.Chunk(unsorted, gensort.RecordSize), bytes.Compare)
	run := make([]byte, blocks*BlockSize)
	for i := range blocks {
		block := run[i*BlockSize:][:0]
		for _, record := range records[i*perBlock:][:perBlock] {
			block = append(block, record...)
		}
		binary.LittleEndian.PutUint32(run[i*BlockSize+len(block):], crc32.ChecksumIEEE(block))
	}
	return run
}
