// Package uint128 is arithmetic modulo 2^128.
package uint128

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"strings"
)

// Uint128 is the number Hi * 2^64 + Lo.
type Uint128 struct{ Hi, Lo uint64 }

// Add returns x + y.
func (x Uint128) Add(y Uint128) Uint128 {
	lo, carry := bits.Add64(x.Lo, y.Lo, 0)
	hi, _ := bits.Add64(x.Hi, y.Hi, carry)
	return Uint128{hi, lo}
}

// Mul returns x * y.
func (x Uint128) Mul(y Uint128) Uint128 {
	hi, lo := bits.Mul64(x.Lo, y.Lo)
	return Uint128{hi + x.Lo*y.Hi + x.Hi*y.Lo, lo}
}

// BitLen returns the number of bits that x needs; 0 for zero.
func (x Uint128) BitLen() int {
	if x.Hi != 0 {
		return 64 + bits.Len64(x.Hi)
	}
	return bits.Len64(x.Lo)
}

// Bytes returns x with its most significant byte first.
func (x Uint128) Bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:], x.Hi)
	binary.BigEndian.PutUint64(b[8:], x.Lo)
	return b
}

// Text returns x in the given base, in lower case and without leading zeros.
func (x Uint128) Text(base int) string {
	b := x.Bytes()
	return new(big.Int).SetBytes(b[:]).Text(base)
}

// Parse reads unsigned digits of the given base, and reports whether they are a number that fits.
func Parse(digits string, base int) (Uint128, bool) {
	if len(digits) > 128 || strings.ContainsAny(digits, "+-") {
		return Uint128{}, false
	}
	n, ok := new(big.Int).SetString(digits, base)
	if !ok || n.BitLen() > 128 {
		return Uint128{}, false
	}
	b := n.FillBytes(make([]byte, 16))
	return Uint128{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])}, true
}
