// Package recgen computes the records of gensort 1.5 and of Hadoop's TeraGen from their numbers.
package recgen

import "github.com/dsort/dsort/internal/uint128"

// Size is the number of bytes in a record.
const Size = 100

// Mode selects what a record holds.
type Mode uint8

// The modes.
const (
	Binary Mode = iota
	ASCII
	Skew
	ASCIISkew
	TeraGen
)

// Records are made in batches, one cheap pass after another while the batch is in the first-level
// cache. A batch never crosses a multiple of 256 or a power of two, so its record numbers differ
// only in their last byte, and share a skew band.
const maxBatch = 256

func batchSize(first uint128.Uint128) int {
	if first.Hi == 0 && first.Lo < maxBatch {
		return 1<<first.BitLen() - int(first.Lo)
	}
	return maxBatch - int(first.Lo%maxBatch)
}

// Fill writes as many whole records as fit in dst, starting with record number first.
func Fill(dst []byte, mode Mode, first uint128.Uint128) {
	var buffer [maxBatch + lookahead]uint128.Uint128
	x := randomAt(first)
	for len(dst) >= Size {
		count := min(batchSize(first), len(dst)/Size)
		draw(buffer[:count+lookahead], x)
		batch, random := dst[:count*Size], buffer[:count]
		switch mode {
		case Binary, Skew:
			formatBinary(batch, buffer[:count+lookahead])
		case ASCII, ASCIISkew:
			asciiPayload.write(batch, random, first)
			putASCIIKeys(batch, random)
		case TeraGen:
			teraGenPayload.write(batch, random, first)
			putBinaryKeys(batch, random)
		}
		switch mode {
		case Skew:
			skewKeys(batch, random, &binarySkew, band(first))
		case ASCIISkew:
			skewKeys(batch, random, &asciiSkew, band(first))
		}
		x, dst = random[count-1], dst[len(batch):]
		first = first.Add(uint128.Uint128{Lo: uint64(count)})
	}
}
