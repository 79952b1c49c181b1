package record

import (
	"bytes"
	"encoding/binary"
)

// Keys reads the keys of a layout's records, plain or typed. Its methods may be called concurrently.
type Keys struct {
	// layout is plain wherever a plain one gives the same order. Then there are no fields.
	layout Layout
	fields fields
	// words cover the comparable key, eight bytes each.
	words []window
}

// Keys returns the reader of the layout's keys, or the first rule that the layout breaks.
func (l Layout) Keys() (Keys, error) {
	list, err := l.fields()
	switch {
	case err != nil || list == nil:
		return Keys{layout: l}, err
	case list.arePlain():
		return Keys{layout: Layout{Size: l.Size, KeySize: l.KeySize, KeyOffset: list[0].offset}}, nil
	}
	k := Keys{layout: l, fields: list}
	k.words = k.windows(0, 8)
	return k, nil
}

// windows returns a window at every step of a typed key from a depth on, and none for a plain one.
func (k *Keys) windows(from, step int) (all []window) {
	for depth := from; k.fields != nil && depth < k.layout.KeySize; depth += step {
		all = append(all, k.fields.window(depth, depth+8, k.layout.Size))
	}
	return all
}

// Append appends to dst the comparable key of the record that rec starts with: KeySize bytes whose
// order as unsigned bytes is that of the records.
func (k *Keys) Append(dst, rec []byte) []byte {
	if k.fields == nil {
		return append(dst, k.layout.PlainKey(rec)...)
	}
	for i := range k.words {
		var word [8]byte
		binary.BigEndian.PutUint64(word[:], k.words[i].of(rec))
		dst = append(dst, word[:min(k.layout.KeySize-8*i, 8)]...)
	}
	return dst
}

// Compare orders the records that a and b start with, and returns -1, 0 or 1.
func (k *Keys) Compare(a, b []byte) int { return k.compareFrom(a, b, 0) }

// compareFrom is Compare for keys that agree before depth.
func (k *Keys) compareFrom(a, b []byte, depth int) int {
	if k.fields == nil {
		return bytes.Compare(k.layout.PlainKey(a)[depth:], k.layout.PlainKey(b)[depth:])
	}
	return compareWindows(k.words[depth/8:], a, b)
}

// Trim returns the bytes from..to of a record that hold all its keys, and a reader of records cut down to those.
func (k *Keys) Trim() (from, to int, trimmed Keys) {
	from = k.layout.KeyOffset
	to = k.layout.KeyOffset + k.layout.KeySize
	if k.fields != nil {
		from = k.layout.Size
		to = 0
	}
	for _, f := range k.fields {
		from = min(from, f.offset)
		to = max(to, f.offset+f.size)
	}
	for _, f := range k.fields {
		f.offset -= from
		trimmed.fields = append(trimmed.fields, f)
	}
	trimmed.layout = Layout{Size: to - from, KeySize: k.layout.KeySize, Key: trimmed.fields.String()}
	trimmed.words = trimmed.windows(0, 8)
	return from, to, trimmed
}
