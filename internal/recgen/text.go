package recgen

import (
	"encoding/binary"

	"github.com/dsort/dsort/internal/uint128"
)

var le = binary.LittleEndian

const (
	hexDigits  = "0123456789ABCDEF"
	printables = 95 // from the space on
	keyPairs   = printables * printables
)

// hexPair[b] is the two hexadecimal digits of b; hexOctet[b] has each of them four times.
var hexPair, hexOctet = func() (pairs [256]uint16, octets [256]uint64) {
	for b := range 256 {
		high, low := hexDigits[b>>4], hexDigits[b&15]
		pairs[b] = uint16(high) | uint16(low)<<8
		octets[b] = (uint64(high) | uint64(low)<<32) * 0x01010101
	}
	return pairs, octets
}()

// keyPair[n] is the two printable digits of n, the less significant first.
var keyPair = func() (pairs [keyPairs]uint16) {
	for n := range pairs {
		pairs[n] = uint16(' '+n%printables) | uint16(' '+n/printables)<<8
	}
	return pairs
}()

// numberText returns the 32 hexadecimal digits of a record number.
func numberText(n uint128.Uint128) (text [32]byte) {
	for i, b := range n.Bytes() {
		le.PutUint16(text[2*i:], hexPair[b])
	}
	return text
}

// putFiller writes the last 12 hexadecimal digits of n, each four times.
func putFiller(dst *[48]byte, n uint64) {
	le.PutUint64(dst[0:], hexOctet[byte(n>>40)])
	le.PutUint64(dst[8:], hexOctet[byte(n>>32)])
	le.PutUint64(dst[16:], hexOctet[byte(n>>24)])
	le.PutUint64(dst[24:], hexOctet[byte(n>>16)])
	le.PutUint64(dst[32:], hexOctet[byte(n>>8)])
	le.PutUint64(dst[40:], hexOctet[byte(n)])
}

func formatASCII(dst []byte, random []uint128.Uint128, first uint128.Uint128) {
	const keyQuads = keyPairs * keyPairs
	number := numberText(first)
	for i, x := range random {
		rec := (*[Size]byte)(dst[i*Size:])
		low, high := uint32(x.Hi%keyQuads), uint32(x.Hi/keyQuads%keyQuads)
		le.PutUint16(rec[0:], keyPair[low%keyPairs])
		le.PutUint16(rec[2:], keyPair[low/keyPairs])
		le.PutUint16(rec[4:], keyPair[high%keyPairs])
		le.PutUint16(rec[6:], keyPair[high/keyPairs])
		le.PutUint32(rec[8:], uint32(keyPair[x.Lo%keyPairs])|0x2020<<16)
		*(*[32]byte)(rec[12:]) = number
		le.PutUint32(rec[42:], uint32(hexPair[byte(first.Lo)+byte(i)])|0x2020<<16)
		le.PutUint32(rec[46:], uint32(hexOctet[byte(x.Lo>>48)]>>32))
		putFiller((*[48]byte)(rec[50:]), x.Lo)
		rec[98], rec[99] = '\r', '\n'
	}
}

func formatTeraGen(dst []byte, random []uint128.Uint128, first uint128.Uint128) {
	number := numberText(first)
	for i, x := range random {
		rec := (*[Size]byte)(dst[i*Size:])
		binary.BigEndian.PutUint64(rec[0:], x.Hi)
		binary.BigEndian.PutUint32(rec[8:], uint32(x.Lo>>48)<<16|0x0011)
		*(*[32]byte)(rec[12:]) = number
		le.PutUint16(rec[42:], hexPair[byte(first.Lo)+byte(i)])
		binary.BigEndian.PutUint32(rec[44:], 0x8899AABB)
		putFiller((*[48]byte)(rec[48:]), x.Lo)
		binary.BigEndian.PutUint32(rec[96:], 0xCCDDEEFF)
	}
}
