package gensort

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

const (
	keySize = 10
	lineEnd = "\r\n"
)

// fillSized is fill for every kind and record size.
func fillSized(dst []byte, kind Kind, size int, first uint128) {
	switch {
	case kind.isShaped():
		fillShaped(dst, kind, size, first)
	case size == RecordSize:
		fill(dst, kind, first)
	default:
		fillResized(dst, kind, size, first)
	}
}

// fillResized cuts or extends gensort's records, so that their keys are the same at every size.
func fillResized(dst []byte, kind Kind, size int, first uint128) {
	var buffer [maxBatch * RecordSize]byte
	for batch := range slices.Chunk(dst, maxBatch*size) {
		count := len(batch) / size
		fill(buffer[:count*RecordSize], kind, first)
		for i := range count {
			rec, original := batch[i*size:][:size], buffer[i*RecordSize:][:RecordSize]
			if kind.isText() {
				resizeLine(rec, original)
			} else if copy(rec, original) < size {
				var source rand.PCG
				source.Seed(binary.BigEndian.Uint64(original[keySize:]), binary.BigEndian.Uint64(original[2*keySize:]))
				fillRandom(rec[RecordSize:], &source)
			}
		}
		first = first.add(uint128{Lo: maxBatch})
	}
}

// resizeLine keeps the key and the line's end, and cuts or repeats what lies between.
func resizeLine(rec, original []byte) {
	copy(rec, original[:keySize])
	end := len(rec) - len(lineEnd)
	for at := keySize; at < end; {
		at += copy(rec[at:end], original[keySize:RecordSize-len(lineEnd)])
	}
	copy(rec[end:], lineEnd)
}

func fillRandom(dst []byte, source *rand.PCG) {
	for ; len(dst) >= 8; dst = dst[8:] {
		binary.LittleEndian.PutUint64(dst, source.Uint64())
	}
	if len(dst) > 0 {
		var last [8]byte
		binary.LittleEndian.PutUint64(last[:], source.Uint64())
		copy(dst, last[:])
	}
}
