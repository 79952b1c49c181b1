package gensort

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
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
		got := guarded(count*RecordSize, func(dst []byte) { maskWindows(dst, fields) })
		if !bytes.Equal(got, guarded(count*RecordSize, func(dst []byte) { maskWindowsGo(dst, fields) })) {
			t.Fatalf("maskWindows differs on %d records", count)
		}
		random, number := make([]uint128, count), byte(source.Uint64())
		draw(random, uint128{Lo: source.Uint64()})
		for _, p := range []*payload{&asciiPayload, &teraGenPayload} {
			got := guarded(count*RecordSize, func(dst []byte) { spellPayloads(dst, random, number, p) })
			want := guarded(count*RecordSize, func(dst []byte) { spellPayloadsGo(dst, random, number, p) })
			if !bytes.Equal(got, want) {
				t.Fatalf("spellPayloads differs on %d records of %d digits", count, p.fillerDigits)
			}
		}
	}
}

func TestRandomAt(t *testing.T) {
	for n, want := range map[uint128]string{
		{}:                                       "0",
		{Lo: 1000}:                               "4d15a82070c03ee39bf5f4f5fa043498",
		{Hi: 1, Lo: 1}:                           "7cc5d0c2ed18328d4950202020202001",
		{Hi: math.MaxUint64, Lo: math.MaxUint64}: "2900de4df3b9b5caa58af41a875fb373",
	} {
		if got := randomAt(n).text(16); got != want {
			t.Errorf("X(%s) = %s, want %s", n.text(10), got, want)
		}
	}
}

// Batches end at every power of two, and at the wrap from 2^128 to 0.
func TestARecordDependsOnlyOnItsNumber(t *testing.T) {
	const count = 600
	back := uint128{Hi: math.MaxUint64, Lo: math.MaxUint64 - count/2}
	power := uint128{Lo: 1}
	all, one := make([]byte, count*RecordSize), make([]byte, RecordSize)
	for exponent := range 129 {
		kind, first := Kinds()[exponent%5], power.add(back)
		if exponent == 128 {
			kind = Skew
		}
		fill(all, kind, first)
		for i := range count {
			number := first.add(uint128{Lo: uint64(i)})
			fill(one, kind, number)
			if !bytes.Equal(one, all[i*RecordSize:][:RecordSize]) {
				t.Fatalf("kind %s: record %s differs when made alone", kind, number.text(10))
			}
		}
		power = power.add(power)
	}
}

func TestTeraGenLayout(t *testing.T) {
	number := uint128{Hi: 0x0123456789ABCDEF, Lo: 0xFEDCBA98765432A1}
	x := randomAt(number.add(uint128{Lo: 1}))
	key := x.bytes()
	want := fmt.Appendf(nil, "%s\x00\x11%016X%016X\x88\x99\xAA\xBB", key[:10], number.Hi, number.Lo)
	for _, digit := range fmt.Appendf(nil, "%012X", x.Lo%(1<<48)) {
		want = append(want, digit, digit, digit, digit)
	}
	want = append(want, 0xCC, 0xDD, 0xEE, 0xFF)
	got := make([]byte, RecordSize)
	fill(got, TeraGen, number)
	if !bytes.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
