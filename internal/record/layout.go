// Package record describes fixed-width records, sorts a chunk of them in memory, and merges sorted
// runs. The sort and the merge are stable, and compare keys as unsigned bytes.
package record

import "fmt"

// MaxSize is the largest record, in bytes.
const MaxSize = 1 << 20

// Layout says how wide a record is and where its key lies. Keys compare as unsigned bytes.
type Layout struct {
	Size      int `json:"record_size"`
	KeySize   int `json:"key_size"`
	KeyOffset int `json:"key_offset"`
}

// Gensort is the layout of the sort benchmark, and the default everywhere.
var Gensort = Layout{Size: 100, KeySize: 10}

// FromOptions builds a layout from the fields of a public option struct, where zero means the default.
func FromOptions(size, keySize, keyOffset int) (Layout, error) {
	l := Layout{Size: size, KeySize: keySize, KeyOffset: keyOffset}
	if size == 0 {
		l.Size = Gensort.Size
	}
	if keySize == 0 {
		l.KeySize = Gensort.KeySize
	}
	return l, l.Check()
}

// Check reports the first rule that the layout breaks.
func (l Layout) Check() error {
	switch {
	case l.Size < 1 || l.Size > MaxSize:
		return fmt.Errorf("record size %d is not between 1 and %d", l.Size, MaxSize)
	case l.KeySize < 1:
		return fmt.Errorf("key size %d is less than 1", l.KeySize)
	case l.KeyOffset < 0:
		return fmt.Errorf("key offset %d is negative", l.KeyOffset)
	case l.KeySize > l.Size || l.KeyOffset > l.Size-l.KeySize:
		return fmt.Errorf("a key of %d bytes at offset %d does not fit in a record of %d bytes",
			l.KeySize, l.KeyOffset, l.Size)
	}
	return nil
}

// Key returns the key of the record that rec starts with.
func (l Layout) Key(rec []byte) []byte {
	return rec[l.KeyOffset : l.KeyOffset+l.KeySize]
}
