package gensort

import (
	"math/bits"
)

// The random numbers are X(0) = 0 and X(n+1) = multiplier * X(n) + increment, modulo 2^128.
const (
	multiplierHi = 0x2360ED051FC65DA4
	multiplierLo = 0x4385DF649FCCF645
	incrementHi  = 0x4A696D4772617952
	incrementLo  = 0x4950202020202001
)

// leap advances the sequence by a fixed number of steps.
type leap struct{ times, plus uint128 }

func (l *leap) from(x uint128) uint128 { return x.mul(l.times).add(l.plus) }

// leaps[i] advances by 2^i steps.
var leaps = func() (table [128]leap) {
	l := leap{
		times: uint128{Hi: multiplierHi, Lo: multiplierLo},
		plus:  uint128{Hi: incrementHi, Lo: incrementLo},
	}
	for i := range table {
		table[i] = l
		l = leap{times: l.times.mul(l.times), plus: l.from(l.plus)}
	}
	return table
}()

// randomAt returns X(n).
func randomAt(n uint128) (x uint128) {
	for half, word := range [2]uint64{n.Lo, n.Hi} {
		for ; word != 0; word &= word - 1 {
			x = leaps[64*half+bits.TrailingZeros64(word)].from(x)
		}
	}
	return x
}

// draw stores the numbers that follow x.
func draw(dst []uint128, x uint128) {
	hi, lo := x.Hi, x.Lo
	for i := range dst {
		carried, low := bits.Mul64(lo, multiplierLo)
		hi = hi*multiplierLo + lo*multiplierHi + incrementHi
		var carry uint64
		lo, carry = bits.Add64(low, incrementLo, 0)
		hi, _ = bits.Add64(hi, carried, carry)
		dst[i] = uint128{Hi: hi, Lo: lo}
	}
}
