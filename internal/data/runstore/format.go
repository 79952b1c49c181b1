// Package runstore keeps one worker's sorted runs, in memory or on its disks.
//
// A run has one slice for each partition. The slices lie side by side in a blob, so that those of
// neighbouring partitions can be read at once. Each is a row of blocks, of which the last may be short:
//
//	| payload | CRC | payload | CRC | last payload | CRC | payload | CRC | ...
//	|<--------------- slice of partition 0 ------------->|<--- of partition 1
//
// A block's CRC-32 starts from its blob and offset, so that the right bytes from the wrong place
// fail too. A blob is a piece of memory, or is cut into stripes that are spread over the disks, or is built
// piece by piece from a kept run. Runs never outlive their process.
package runstore

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A block of blockSize, with the extra page that direct I/O may need, fits in 64 KiB.
	blockSize = 60 << 10
	crcSize   = 4
)

// Format is the shape of a job's blocks.
type Format struct {
	Payload int // bytes of data in a full block
}

// FormatFor returns the format whose blocks hold whole records of the given size.
func FormatFor(recordSize int) Format {
	return Format{Payload: max((blockSize-crcSize)/recordSize, 1) * recordSize}
}

// Stride returns the distance between full blocks.
func (f Format) Stride() int64 { return int64(f.Payload + crcSize) }

// Buffer returns the memory that it takes to read a block, wherever it lies.
func (f Format) Buffer() int { return disk.AlignUp(f.Payload+crcSize) + disk.Align }

// Stored returns the length of a slice that has so many bytes of data.
func (f Format) Stored(data int64) int64 {
	return data + crcSize*parallel.DivideUp(data, int64(f.Payload))
}

// DataIn returns how many bytes of data a slice of the given length has. It is the inverse of Stored.
func (f Format) DataIn(stored int64) int64 {
	return stored - crcSize*parallel.DivideUp(stored, f.Stride())
}

// FirstBlock checks the block at the start of blocks, which lies at an offset in a blob. It returns the block's
// data and the blocks after it, or false if the block is damaged.
func (f Format) FirstBlock(blocks []byte, blob BlobID, offset int64) (data, rest []byte, ok bool) {
	length := min(len(blocks), int(f.Stride()))
	payload := length - crcSize
	if payload <= 0 || !intact(blocks, payload, blob, offset) {
		return nil, nil, false
	}
	return blocks[:payload], blocks[length:], true
}

// seal completes a block that starts with payload bytes of data, and returns its length.
func seal(block []byte, payload int, blob BlobID, offset int64) int {
	binary.LittleEndian.PutUint32(block[payload:], checksum(block[:payload], blob, offset))
	return payload + crcSize
}

// intact reports whether a block is what was sealed for that place.
func intact(block []byte, payload int, blob BlobID, offset int64) bool {
	return binary.LittleEndian.Uint32(block[payload:]) == checksum(block[:payload], blob, offset)
}

// checksum uses the IEEE polynomial, for which Go has the widest vector code.
func checksum(data []byte, blob BlobID, offset int64) uint32 {
	return crc32.Update(uint32(blob)+uint32(offset)+uint32(offset>>32), crc32.IEEETable, data)
}
