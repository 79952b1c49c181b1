package gensort

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"strings"
)

// uint128 is the number Hi * 2^64 + Lo. Its arithmetic is modulo 2^128.
type uint128 struct{ Hi, Lo uint64 }

func (x uint128) add(y uint128) uint128 {
	lo, carry := bits.Add64(x.Lo, y.Lo, 0)
	hi, _ := bits.Add64(x.Hi, y.Hi, carry)
	return uint128{hi, lo}
}

func (x uint128) mul(y uint128) uint128 {
	hi, lo := bits.Mul64(x.Lo, y.Lo)
	return uint128{hi + x.Lo*y.Hi + x.Hi*y.Lo, lo}
}

// bitLen returns the number of bits that x needs; 0 for zero.
func (x uint128) bitLen() int {
	if x.Hi != 0 {
		return 64 + bits.Len64(x.Hi)
	}
	return bits.Len64(x.Lo)
}

// bytes returns x with its most significant byte first.
func (x uint128) bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:], x.Hi)
	binary.BigEndian.PutUint64(b[8:], x.Lo)
	return b
}

// text returns x in the given base, in lower case and without leading zeros.
func (x uint128) text(base int) string {
	b := x.bytes()
	return new(big.Int).SetBytes(b[:]).Text(base)
}

// parseUint128 reads unsigned digits of the given base, and reports whether they are a number that fits.
func parseUint128(digits string, base int) (uint128, bool) {
	if len(digits) > 128 || strings.ContainsAny(digits, "+-") {
		return uint128{}, false
	}
	n, ok := new(big.Int).SetString(digits, base)
	if !ok || n.BitLen() > 128 {
		return uint128{}, false
	}
	b := n.FillBytes(make([]byte, 16))
	return uint128{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}, true
}
