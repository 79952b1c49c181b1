package sampler

import (
	"fmt"

	"github.com/dsort/dsort/internal/data/record"
)

// Key turns the typed keys of a record into the bytes that [Points.Add] and [Points.Compare] take.
// Its methods may be called concurrently.
type Key struct {
	keys record.Keys
	size int
}

// ParseKey reads typed keys as the Key of extsort.Options has them, such as "8:i64le:desc,0:bytes4",
// for records of recordSize bytes.
func ParseKey(text string, recordSize int) (*Key, error) {
	layout, err := record.Layout{Size: recordSize}.WithKey(text)
	if err != nil {
		return nil, fmt.Errorf("sampler: %w", err)
	}
	keys, err := layout.Keys()
	if err != nil {
		return nil, fmt.Errorf("sampler: %w", err)
	}
	return &Key{keys, layout.KeySize}, nil
}

// Size returns how many bytes Append adds, which is the KeySize of the points.
func (k *Key) Size() int { return k.size }

// Append appends to dst bytes that compare as the keys of rec do. rec must hold a whole record.
func (k *Key) Append(dst, rec []byte) []byte { return k.keys.Append(dst, rec) }
