package record

import (
	"cmp"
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
	// shuffle is for the assembly. Its first half picks the window's bytes from the load, the lowest first. Its second
	// half picks, for each of those, the byte that holds its sign. The fields after at give plain Go the same facts.
	shuffle        [16]byte
	at             int
	bigEndian      bool
	rotation       int
	toSign         uint
	mask, negative uint64
	// used has the bits of the load that the part depends on.
	used uint64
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

// add puts the bytes from..to of a field into the window. The first of them becomes the window's byte number top,
// counted from the lowest.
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
		all := uint64(0xff) << (8 * lane)
		sign := uint64(0)
		if i == 0 && (f.class == signed || f.class == float) {
			sign = 0x80 << (8 * lane)
		}
		p.shuffle[lane] = byte(f.place(i) - p.at)
		p.mask |= all
		p.used |= 0xff << (8 * p.shuffle[lane])
		w.flip ^= sign
		if f.descending {
			w.flip ^= all
		}
		if f.class == float {
			signByte := f.place(0) - p.at
			p.shuffle[8+lane] = byte(signByte)
			p.toSign = uint(56 - 8*signByte)
			p.used |= 0x80 << (8 * signByte)
			p.negative |= all &^ sign
		}
	}
	loaded := f.place(from) - p.at
	if p.bigEndian {
		loaded = 7 - loaded
	}
	p.rotation = 8 * (top - loaded)
	w.parts = append(w.parts, p)
	w.negative |= p.negative
}

// load reads the part's eight bytes. Those past the end of rec, which only a tiny record leaves, are zero.
func (p *part) load(rec []byte) (loaded uint64) {
	if len(rec) >= 8 {
		return binary.LittleEndian.Uint64(rec[p.at : p.at+8])
	}
	for i, b := range rec {
		loaded |= uint64(b) << (8 * i)
	}
	return loaded
}

// of returns the window on the record that rec starts with.
func (w *window) of(rec []byte) uint64 {
	word := w.flip
	for i := range w.parts {
		p := &w.parts[i]
		loaded := p.load(rec)
		word ^= uint64(int64(loaded<<(p.toSign&63))>>63) & p.negative
		if p.bigEndian {
			loaded = bits.ReverseBytes64(loaded)
		}
		word ^= bits.RotateLeft64(loaded, p.rotation) & p.mask
	}
	return word
}

// compareWindows orders two records by one window after another. It skips a window whose source bytes are equal in both
// records, without converting them.
func compareWindows(windows []window, a, b []byte) int {
	for i := range windows {
		w := &windows[i]
		differ := uint64(0)
		for j := range w.parts {
			p := &w.parts[j]
			differ |= (p.load(a) ^ p.load(b)) & p.used
		}
		if differ == 0 {
			continue
		}
		if x, y := w.of(a), w.of(b); x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}
