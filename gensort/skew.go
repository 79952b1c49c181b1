package gensort

import (
	"encoding/binary"
)

const (
	bands      = 129
	prefixBits = 48
)

// skewRule says how a key's start is overwritten. Both tables hold a key's first eight bytes, big-endian.
type skewRule struct {
	prefixes [bands]uint64 // by band: the start of the unskewed record of that number
	covers   [64]uint64    // by six random bits: which bits the prefix replaces
}

var binarySkew, asciiSkew skewRule

func init() {
	binarySkew = newSkewRule(Binary, func(choice int) int { return choice })
	asciiSkew = newSkewRule(ASCII, func(choice int) int { return choice % 8 * 8 })
}

func newSkewRule(unskewed Kind, bitsCovered func(choice int) int) (rule skewRule) {
	var records [bands * RecordSize]byte
	fill(records[:], unskewed, uint128{})
	for b := range rule.prefixes {
		rule.prefixes[b] = binary.BigEndian.Uint64(records[b*RecordSize:])
	}
	for choice := range rule.covers {
		if n := bitsCovered(choice); n <= prefixBits {
			rule.covers[choice] = ^(^uint64(0) >> n)
		}
	}
	return rule
}

// band is the bit length of a record number, but for the top three lengths below 64 and below 128,
// which gensort rounds up.
func band(number uint128) int {
	length := number.bitLen()
	if length%64 > 60 {
		return (length + 63) / 64 * 64
	}
	return length
}

func skewKeys(dst []byte, random []uint128, rule *skewRule, band int) {
	prefix := rule.prefixes[band]
	for i, x := range random {
		key := (*[8]byte)(dst[i*RecordSize:])
		cover := rule.covers[x.Lo>>32%64]
		binary.BigEndian.PutUint64(key[:], binary.BigEndian.Uint64(key[:])&^cover|prefix&cover)
	}
}
