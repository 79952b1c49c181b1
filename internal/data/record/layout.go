package record

import (
	"cmp"
	"errors"
	"fmt"
)

// MaxSize is the largest record, in bytes.
const MaxSize = 1 << 20

// Layout says how wide a record is and where its key lies. Unless it is typed, a key compares as unsigned bytes.
type Layout struct {
	Size      int `json:"record_size"`
	KeySize   int `json:"key_size"`
	KeyOffset int `json:"key_offset"`
	// Key is the typed keys in canonical form, such as "8:i64le:desc,0:bytes4". With it, KeySize is the
	// bytes of them all and KeyOffset is zero. WithKey sets all three.
	Key string `json:"key,omitempty"`
}

// Gensort is the layout of the sort benchmark, and the default everywhere.
var Gensort = Layout{Size: 100, KeySize: 10}

// FromOptions builds a layout from the fields of a public option struct, where zero means the default.
func FromOptions(size, keySize, keyOffset int, key string) (l Layout, err error) {
	l = Layout{Size: cmp.Or(size, Gensort.Size), KeySize: cmp.Or(keySize, Gensort.KeySize), KeyOffset: keyOffset}
	if key != "" {
		if keySize != 0 || keyOffset != 0 {
			return l, errors.New("a typed key has its own size and offset; leave KeySize and KeyOffset zero")
		}
		if l, err = l.WithKey(key); err != nil {
			return l, err
		}
	}
	return l, l.Check()
}

// Options returns the arguments from which FromOptions builds the layout.
func (l Layout) Options() (size, keySize, keyOffset int, key string) {
	if l.Key != "" {
		return l.Size, 0, 0, l.Key
	}
	return l.Size, l.KeySize, l.KeyOffset, ""
}

// WithKey returns the layout with further typed keys, which are less significant than those that it has. Check tells
// whether they fit in a record.
func (l Layout) WithKey(text string) (Layout, error) {
	if l.Key != "" {
		text = l.Key + "," + text
	}
	list, err := parseFields(text)
	if err != nil {
		return l, err
	}
	return Layout{Size: l.Size, KeySize: list.size(), Key: list.String()}, nil
}

// Check reports the first rule that the layout breaks.
func (l Layout) Check() error {
	_, err := l.fields()
	return err
}

// fields checks the layout, and returns its typed keys if it has any.
func (l Layout) fields() (fields, error) {
	switch {
	case l.Size < 1 || l.Size > MaxSize:
		return nil, fmt.Errorf("record size %d is not between 1 and %d", l.Size, MaxSize)
	case l.Key != "":
		return l.typedFields()
	case l.KeySize < 1:
		return nil, fmt.Errorf("key size %d is less than 1", l.KeySize)
	case l.KeyOffset < 0:
		return nil, fmt.Errorf("key offset %d is negative", l.KeyOffset)
	case l.KeySize > l.Size || l.KeyOffset > l.Size-l.KeySize:
		return nil, fmt.Errorf("a key of %d bytes at offset %d does not fit in a record of %d bytes",
			l.KeySize, l.KeyOffset, l.Size)
	}
	return nil, nil
}

func (l Layout) typedFields() (fields, error) {
	list, err := parseFields(l.Key)
	if err != nil {
		return nil, err
	}
	for _, f := range list {
		if f.offset+f.size > l.Size {
			return nil, fmt.Errorf("key %v does not fit in a record of %d bytes", f, l.Size)
		}
	}
	if l.KeySize != list.size() || l.KeyOffset != 0 {
		return nil, fmt.Errorf("key %s does not go with key size %d and offset %d", l.Key, l.KeySize, l.KeyOffset)
	}
	return list, nil
}

// PlainKey returns the key of the record that rec starts with, in a layout without typed keys.
func (l Layout) PlainKey(rec []byte) []byte {
	return rec[l.KeyOffset : l.KeyOffset+l.KeySize]
}
