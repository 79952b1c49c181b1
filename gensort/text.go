package gensort

import (
	"encoding/binary"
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

// Both ASCII and TeraGen records spell out their number, and then digits of their random number.
const (
	numberStart = 12
	numberEnd   = 44
	digitsFrom  = RecordSize - 64 // all that differs between a batch's payloads lies from here on
	noDigit     = 0x80
)

// payload describes all of a record except its key.
type payload struct {
	template     [RecordSize]byte // zero where digits go
	fillerStart  int
	fillerDigits int // 12 or 13; each is written four times

	// digitAt says which digit each byte from digitsFrom on shows, counting from the least significant:
	// up to 13 those of the random number, then the last two of the record number.
	digitAt [64]byte
}

var (
	asciiPayload   = newPayload("  ", "  ", 13, "\r\n")
	teraGenPayload = newPayload("\x00\x11", "\x88\x99\xAA\xBB", 12, "\xCC\xDD\xEE\xFF")
)

func newPayload(afterKey, afterNumber string, fillerDigits int, end string) payload {
	p := payload{fillerStart: numberEnd + len(afterNumber), fillerDigits: fillerDigits}
	copy(p.template[fieldSize:], afterKey)
	copy(p.template[numberEnd:], afterNumber)
	copy(p.template[RecordSize-len(end):], end)
	for i := range p.digitAt {
		p.digitAt[i] = noDigit
	}
	copy(p.digitAt[numberEnd-2-digitsFrom:], []byte{15, 14})
	for i := range 4 * fillerDigits {
		p.digitAt[p.fillerStart-digitsFrom+i] = byte(fillerDigits - 1 - i/4)
	}
	return p
}

// write overwrites a batch of records, leaving their keys zero.
func (p payload) write(dst []byte, random []uint128, first uint128) {
	number := first.bytes()
	for i, b := range number[:len(number)-1] {
		le.PutUint16(p.template[numberStart+2*i:], hexPair[b])
	}
	spellPayloads(dst, random, byte(first.Lo), &p)
}

func spellPayloadsGo(dst []byte, random []uint128, number byte, p *payload) {
	for i, x := range random {
		rec := (*[RecordSize]byte)(dst[i*RecordSize:])
		*rec = p.template
		le.PutUint16(rec[numberEnd-2:], hexPair[number+byte(i)])
		// This is the thirteenth digit. A payload with only twelve digits overwrites it below.
		le.PutUint32(rec[p.fillerStart:], uint32(hexOctet[byte(x.Lo>>48)]>>32))
		filler := (*[48]byte)(rec[p.fillerStart+4*(p.fillerDigits-12):])
		le.PutUint64(filler[0:], hexOctet[byte(x.Lo>>40)])
		le.PutUint64(filler[8:], hexOctet[byte(x.Lo>>32)])
		le.PutUint64(filler[16:], hexOctet[byte(x.Lo>>24)])
		le.PutUint64(filler[24:], hexOctet[byte(x.Lo>>16)])
		le.PutUint64(filler[32:], hexOctet[byte(x.Lo>>8)])
		le.PutUint64(filler[40:], hexOctet[byte(x.Lo)])
	}
}

func putASCIIKeys(dst []byte, random []uint128) {
	const keyQuads = keyPairs * keyPairs
	for i, x := range random {
		key := (*[fieldSize]byte)(dst[i*RecordSize:])
		low, high := uint32(x.Hi%keyQuads), uint32(x.Hi/keyQuads%keyQuads)
		le.PutUint16(key[0:], keyPair[low%keyPairs])
		le.PutUint16(key[2:], keyPair[low/keyPairs])
		le.PutUint16(key[4:], keyPair[high%keyPairs])
		le.PutUint16(key[6:], keyPair[high/keyPairs])
		le.PutUint16(key[8:], keyPair[x.Lo%keyPairs])
	}
}

func putBinaryKeys(dst []byte, random []uint128) {
	for i, x := range random {
		key := (*[fieldSize]byte)(dst[i*RecordSize:])
		binary.BigEndian.PutUint64(key[0:], x.Hi)
		binary.BigEndian.PutUint16(key[8:], uint16(x.Lo>>48))
	}
}
