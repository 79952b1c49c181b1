package recgen

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/dsort/dsort/internal/uint128"
)

const guard = 64

// guarded runs write on size bytes that lie between guards, and returns them with the guards.
func guarded(size int, write func(dst []byte)) []byte {
	buffer := bytes.Repeat([]byte{0xA5}, guard+size+guard)
	write(buffer[guard : guard+size : guard+size])
	return buffer
}

func TestKernelsMatchTheirTwins(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	for count := range maxBatch + 1 {
		fields := make([]byte, (count+lookahead)*fieldSize)
		_, _ = source.Read(fields)
		got := guarded(count*Size, func(dst []byte) { maskWindows(dst, fields) })
		if !bytes.Equal(got, guarded(count*Size, func(dst []byte) { maskWindowsGo(dst, fields) })) {
			t.Fatalf("maskWindows differs on %d records", count)
		}
		random, number := make([]uint128.Uint128, count), byte(source.Uint64())
		draw(random, uint128.Uint128{Lo: source.Uint64()})
		for _, p := range []*payload{&asciiPayload, &teraGenPayload} {
			got := guarded(count*Size, func(dst []byte) { spellPayloads(dst, random, number, p) })
			if !bytes.Equal(got, guarded(count*Size, func(dst []byte) { spellPayloadsGo(dst, random, number, p) })) {
				t.Fatalf("spellPayloads differs on %d records of %d digits", count, p.fillerDigits)
			}
		}
	}
}

func TestRandomAt(t *testing.T) {
	for n, want := range map[uint128.Uint128]string{
		{}:                                       "0",
		{Lo: 1000}:                               "4d15a82070c03ee39bf5f4f5fa043498",
		{Hi: 1, Lo: 1}:                           "7cc5d0c2ed18328d4950202020202001",
		{Hi: math.MaxUint64, Lo: math.MaxUint64}: "2900de4df3b9b5caa58af41a875fb373",
	} {
		if got := randomAt(n).Text(16); got != want {
			t.Errorf("X(%s) = %s, want %s", n.Text(10), got, want)
		}
	}
}

// Batches end at every power of two, and at the wrap from 2^128 to 0.
func TestARecordDependsOnlyOnItsNumber(t *testing.T) {
	const count = 600
	back := uint128.Uint128{Hi: math.MaxUint64, Lo: math.MaxUint64 - count/2}
	power := uint128.Uint128{Lo: 1}
	all, one := make([]byte, count*Size), make([]byte, Size)
	for exponent := range 129 {
		mode, first := Mode(exponent%5), power.Add(back)
		if exponent == 128 {
			mode = Skew
		}
		Fill(all, mode, first)
		for i := range count {
			number := first.Add(uint128.Uint128{Lo: uint64(i)})
			if Fill(one, mode, number); !bytes.Equal(one, all[i*Size:][:Size]) {
				t.Fatalf("mode %d: record %s differs when made alone", mode, number.Text(10))
			}
		}
		power = power.Add(power)
	}
}

func TestTeraGenLayout(t *testing.T) {
	number := uint128.Uint128{Hi: 0x0123456789ABCDEF, Lo: 0xFEDCBA98765432A1}
	x := randomAt(number.Add(uint128.Uint128{Lo: 1}))
	key := x.Bytes()
	want := fmt.Appendf(nil, "%s\x00\x11%016X%016X\x88\x99\xAA\xBB", key[:10], number.Hi, number.Lo)
	for _, digit := range fmt.Appendf(nil, "%012X", x.Lo%(1<<48)) {
		want = append(want, digit, digit, digit, digit)
	}
	want = append(want, 0xCC, 0xDD, 0xEE, 0xFF)
	got := make([]byte, Size)
	if Fill(got, TeraGen, number); !bytes.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
