package gensort

import (
	"encoding/binary"
)

const (
	fieldSize = 10
	// lookahead is how many random numbers a binary record uses after its own.
	lookahead = RecordSize/fieldSize - 1
)

var binaryMask = [RecordSize]byte([]byte("" +
	"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
	"\xF0\xE8\xE4\xE2\xE1\xD8\xD4\xD2\xD1\xCC" +
	"\xCA\xC9\xC6\xC5\xC3\xB8\xB4\xB2\xB1\xAC" +
	"\xAA\xA9\xA6\xA5\xA3\x9C\x9A\x99\x96\x95" +
	"\x93\x8E\x8D\x8B\x87\x78\x74\x72\x71\x6C" +
	"\x6A\x69\x66\x65\x63\x5C\x5A\x59\x56\x55" +
	"\x53\x4E\x4D\x4B\x47\x3C\x3A\x39\x36\x35" +
	"\x33\x2E\x2D\x2B\x27\x1E\x1D\x1B\x17\x0F" +
	"\xC8\xC4\xC2\xC1\x98\x94\x92\x91\x8C\xE0" +
	"\x17\x0F\x33\x2E\x2D\x2B\x27\x1E\x1D\x1B"))

// formatBinary lays the top ten bytes of the random numbers end to end. Each record is then a
// window on those bytes, one field further along than the last, XOR a mask.
func formatBinary(dst []byte, random []uint128) {
	var fields [(maxBatch+lookahead)*fieldSize + 16]byte
	for i, x := range random {
		field := (*[16]byte)(fields[i*fieldSize:])
		binary.BigEndian.PutUint64(field[:], x.Hi)
		binary.BigEndian.PutUint64(field[8:], x.Lo)
	}
	maskWindows(dst, fields[:len(random)*fieldSize])
}

func maskWindowsGo(dst, fields []byte) {
	for ; len(dst) >= RecordSize; dst, fields = dst[RecordSize:], fields[fieldSize:] {
		rec, window := (*[RecordSize]byte)(dst), (*[RecordSize]byte)(fields)
		word := func(at int) {
			le.PutUint64(rec[at:], le.Uint64(window[at:])^le.Uint64(binaryMask[at:]))
		}
		for at := 0; at <= RecordSize-32; at += 32 {
			word(at)
			word(at + 8)
			word(at + 16)
			word(at + 24)
		}
		word(RecordSize - 8)
	}
}
