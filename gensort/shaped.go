package gensort

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
)

const (
	fewKeys = 16
	// Zipf keys have ranks from 1 to 2^zipfOctaves - 1.
	zipfOctaves = 20
)

// golden is 2^128 over the golden ratio. Its multiples lie evenly apart, even in their first byte.
var golden = uint128{Hi: 0x9E3779B97F4A7C15, Lo: 0xF39CC0605CEDC835}

// fillShaped writes the kinds that gensort lacks. A record shorter than ten bytes is all key. The payload
// is not Binary's, so that these records cannot pass for gensort's.
func fillShaped(dst []byte, kind Kind, size int, number uint128) {
	width := min(size, keySize)
	// A drawn key is the first bytes of a 16-byte number, and a counted key is the last bytes.
	keyStart := 0
	if kind == Sorted || kind == Reversed {
		keyStart = 16 - width
	}
	x := randomAt(number)
	var source rand.PCG
	for rec := range slices.Chunk(dst, size) {
		x = leaps[0].from(x)
		source.Seed(x.Hi, x.Lo)
		var key [16]byte
		switch kind {
		case Sorted:
			key = number.bytes()
		case Reversed:
			key = uint128{^number.Hi, ^number.Lo}.bytes()
		case Few:
			key = golden.mul(uint128{Lo: 1 + source.Uint64()%fewKeys}).bytes()
		case Zipf:
			key = golden.mul(uint128{Lo: zipfRank(&source)}).bytes()
		}
		copy(rec[:width], key[keyStart:])
		fillRandom(rec[width:], &source)
		number = number.add(uint128{Lo: 1})
	}
}

// zipfRank draws a rank with a chance in proportion to 1/rank. It picks an octave and a rank in it, and keeps the
// rank with a chance of the octave's start over the rank. It uses no floats, since another processor might round
// them differently.
func zipfRank(source *rand.PCG) uint64 {
	for {
		octave, within := bits.Mul64(source.Uint64(), zipfOctaves)
		start := uint64(1) << octave
		rank := start | within>>(64-octave)
		if draw, _ := bits.Mul64(source.Uint64(), rank); draw < start {
			return rank
		}
	}
}

// checkNumbers refuses sorted or reversed records whose keys would wrap around, and so be out of order.
func (k Kind) checkNumbers(size int, first Number, count int64) error {
	if k != Sorted && k != Reversed || count == 0 {
		return nil
	}
	width := min(size, keySize)
	if max(uint128(first).bitLen(), uint128(first.Add(uint64(count-1))).bitLen()) > 8*width {
		return fmt.Errorf("the key of a %s record is its number, which must be below 2^%d in a %d-byte record",
			k, 8*width, size)
	}
	return nil
}
