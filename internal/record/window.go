package record

import (
	"encoding/binary"
	"math/bits"
)

// A window turns a record into eight bytes of its comparable key, as a number.
//
// The comparable key is the typed keys end to end, each with its most significant byte first, and with
// some bits inverted: the sign of a signed number, the other bits too of a negative float, and then
// everything in a descending key. The assembly knows the shapes of window and part.
type window struct {
	parts []part
	// flip has the bits that are always inverted, and negative those that are if their float's sign is set.
	flip, negative uint64
}

// part is what one field gives to a window. It all comes from one load of eight bytes.
type part struct {
	// shuffle is for the assembly. It picks the window's bytes from the load, the lowest first, and then
	// for each the byte that has its sign. The fields after at say the same to plain Go.
	shuffle        [16]byte
	at             int
	bigEndian      bool
	rotation       int
	toSign         uint
	mask, negative uint64
}

// noByte makes a shuffle give zero.
const noByte = 0x80

// window returns the window on the comparable key's bytes from depth up to end, which is at most eight further.
func (list fields) window(depth, end, recordSize int) (w window) {
	start := 0
	for _, f := range list {
		if from, to := max(depth-start, 0), min(end-start, f.size); from < to {
			w.add(f, from, to, 7-(start+from-depth), recordSize)
		}
		start += f.size
	}
	return w
}

// add takes in the bytes from..to of a field. The first becomes byte top of the window, counted from the lowest.
func (w *window) add(f field, from, to, top, recordSize int) {
	p := part{at: f.offset, bigEndian: !f.littleEndian}
	if f.class == rawBytes {
		p.at += from
	}
	p.at = max(min(p.at, recordSize-8), 0) // the load stays within the record
	for i := range p.shuffle {
		p.shuffle[i] = noByte
	}
	for i := from; i < to; i++ {
		lane := top - (i - from)
		all, sign := uint64(0xff)<<(8*lane), uint64(0)
		if i == 0 && (f.class == signed || f.class == float) {
			sign = 0x80 << (8 * lane)
		}
		p.shuffle[lane] = byte(f.place(i) - p.at)
		p.mask |= all
		w.flip ^= sign
		if f.descending {
			w.flip ^= all
		}
		if f.class == float {
			signByte := f.place(0) - p.at
			p.shuffle[8+lane], p.toSign = byte(signByte), uint(56-8*signByte)
			p.negative |= all &^ sign
		}
	}
	loaded := f.place(from) - p.at
	if p.bigEndian {
		loaded = 7 - loaded
	}
	p.rotation = 8 * (top - loaded)
	w.parts, w.negative = append(w.parts, p), w.negative|p.negative
}

// of returns the window on the record that rec starts with.
func (w *window) of(rec []byte) uint64 {
	if len(rec) < 8 {
		var padded [8]byte
		copy(padded[:], rec)
		rec = padded[:]
	}
	word := w.flip
	for i := range w.parts {
		p := &w.parts[i]
		loaded := binary.LittleEndian.Uint64(rec[p.at : p.at+8])
		word ^= uint64(int64(loaded<<(p.toSign&63))>>63) & p.negative
		if p.bigEndian {
			loaded = bits.ReverseBytes64(loaded)
		}
		word ^= bits.RotateLeft64(loaded, p.rotation) & p.mask
	}
	return word
}
