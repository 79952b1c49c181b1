//go:build !noasm

package gensort

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

var hasCRCKernel = cpu.X86.HasAVX && cpu.X86.HasPCLMULQDQ

func sumCRCs(records []byte, size int) uint64 {
	if size != RecordSize || !hasCRCKernel || len(records) < size {
		return sumCRCsGo(records, size)
	}
	return sum100(&records[0], len(records)/RecordSize, &constants)
}

//go:noescape
func sum100(records *byte, count int, k *crcConstants) uint64

// A CRC is the record, read as a polynomial, times x^32 modulo the CRC's polynomial P, XOR the CRC of
// a record of zeros. With a fixed length every word's power of x is known in advance, so the words
// are multiplied independently and no product waits for another, within a record or across records.
//
// Polynomials are bit-reflected, as the CRC is: the lowest bit holds the highest power.
type crcConstants struct {
	weights    [12]uint64 // for the words at 4, 12, ... 84, then for the four bytes at 0
	reciprocal uint64     // x^96 div P, for Barrett's reduction
	polynomial uint64
	_          uint64
	ofZeros    uint64
}

var constants = func() (k crcConstants) {
	weight := func(offset int) uint64 {
		_, remainder := divideByP(8*(RecordSize-offset-8) + 32)
		return uint64(remainder) << 1
	}
	for i := range 11 {
		k.weights[i] = weight(4 + 8*i)
	}
	k.weights[11] = weight(0)
	k.reciprocal, _ = divideByP(96)
	k.polynomial = crc32.IEEE<<1 | 1
	k.ofZeros = uint64(crc32.ChecksumIEEE(make([]byte, RecordSize)))
	return k
}()

// divideByP divides x^power by P, and keeps the 64 leading terms of the quotient.
func divideByP(power int) (quotient uint64, remainder uint32) {
	remainder = 1 // x^31
	for term := range power - 31 {
		carry := remainder & 1
		quotient |= uint64(carry) << term
		remainder = remainder>>1 ^ carry*crc32.IEEE
	}
	return quotient, remainder
}
