// Package runstore writes sorted runs, serves them to peers, and reads them back for a merge.
//
// A run has one slice per partition. A slice is a sequence of bytes, stored as blocks in a blob,
// which is a scratch file or a piece of memory:
//
//	| payload | CRC | zeros | payload | CRC | zeros | last payload | CRC | zeros |
//	|<------ Stride ------->|                                   up to alignment  ^
//
// Every block starts at an aligned offset, so any range of blocks suits direct I/O, and can be sent
// as it lies. A block's CRC-32C starts from its blob and offset, so that the right bytes from the
// wrong place fail too. Runs are never synced, and never outlive their process.
package runstore

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/netshuffle"
)

const (
	blockSize = 64 << 10
	crcSize   = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Format is the shape of a job's blocks.
type Format struct {
	Payload int // bytes of data in a full block
	Stride  int // distance between blocks
}

// FormatFor returns the format whose blocks hold whole records of the given size.
func FormatFor(recordSize int) Format {
	payload := max((blockSize-crcSize)/recordSize, 1) * recordSize
	return Format{Payload: payload, Stride: storage.AlignUp(payload + crcSize)}
}

// Span returns the distance from the start of a slice with so many bytes of data to the end of its last CRC.
func (f Format) Span(bytes int64) int64 {
	if bytes == 0 {
		return 0
	}
	full := (bytes - 1) / int64(f.Payload)
	return full*int64(f.Stride) + bytes - full*int64(f.Payload) + crcSize
}

// Slice locates one partition's part of a run.
type Slice struct {
	Attempt sched.AttemptID
	Blob    netshuffle.BlobID
	Offset  int64
	Bytes   int64 // of data
}

// Seal completes a block that starts with payload bytes of data, and returns its padded length.
func Seal(block []byte, payload int, blob netshuffle.BlobID, offset int64) int {
	binary.LittleEndian.PutUint32(block[payload:], checksum(block[:payload], blob, offset))
	end := storage.AlignUp(payload + crcSize)
	clear(block[payload+crcSize : end])
	return end
}

// Intact reports whether a block is what was sealed for that place.
func Intact(block []byte, payload int, blob netshuffle.BlobID, offset int64) bool {
	return binary.LittleEndian.Uint32(block[payload:]) == checksum(block[:payload], blob, offset)
}

func checksum(data []byte, blob netshuffle.BlobID, offset int64) uint32 {
	return crc32.Update(uint32(blob)+uint32(offset/storage.Align), castagnoli, data)
}
