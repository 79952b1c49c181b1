// Package testkeys makes records with hard key distributions for tests, and sorts them plainly.
package testkeys

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
)

// Shape is a distribution of keys.
type Shape string

// The shapes.
const (
	Uniform    Shape = "uniform"
	Text       Shape = "text"
	Skewed     Shape = "skewed" // prefixes of every length, which change along the input
	Sorted     Shape = "sorted"
	Reversed   Shape = "reversed"
	Equal      Shape = "equal"
	MostlyOne  Shape = "mostly-one"
	ThreeKeys  Shape = "three-keys"
	LongPrefix Shape = "long-prefix"
	Edges      Shape = "edges"     // only the bytes 0x00, 0x7f, 0x80 and 0xff
	Staircase  Shape = "staircase" // keys that part from the rest one at a time, at every depth
)

// Shapes lists every shape.
var Shapes = []Shape{Uniform, Text, Skewed, Sorted, Reversed, Equal, MostlyOne, ThreeKeys, LongPrefix, Edges, Staircase}

// Records returns n records with random payloads, so that any change in their order shows.
func Records(shape Shape, layout record.Layout, n int, seed uint64) []byte {
	var chachaSeed [32]byte
	binary.LittleEndian.PutUint64(chachaSeed[:], seed)
	source := rand.NewChaCha8(chachaSeed)
	data := make([]byte, n*layout.Size)
	_, _ = source.Read(data) // never fails
	random, typed := rand.New(source), typedKeys(layout)
	for i := range n {
		if layout.Key == "" {
			shapeKey(shape, layout.PlainKey(data[i*layout.Size:]), i, n, random)
		}
		for _, key := range typed {
			key.shape(shape, data[i*layout.Size:], i, n, random)
		}
	}
	return data
}

func shapeKey(shape Shape, key []byte, i, n int, random *rand.Rand) {
	fill := func(b []byte, value byte) {
		for j := range b {
			b[j] = value
		}
	}
	switch shape {
	case Text:
		for j := range key {
			key[j] = ' ' + key[j]%95
		}
	case Skewed:
		fill(key[:random.IntN(min(len(key), 7)+1)], byte(4*i/n*50))
	case Sorted, Reversed:
		if shape == Reversed {
			i = n - 1 - i
		}
		copy(key, binary.BigEndian.AppendUint64(nil, uint64(i)*(^uint64(0)/uint64(n))))
	case Equal:
		fill(key, 0xff)
	case MostlyOne:
		if random.IntN(10) > 0 {
			fill(key, 'k')
		}
	case ThreeKeys:
		fill(key, []byte{0, '\n', 0xff}[random.IntN(3)])
	case LongPrefix:
		fill(key[:max(len(key)-2, 0)], 'p')
	case Edges:
		for j := range key {
			key[j] = []byte{0x00, 0x7f, 0x80, 0xff}[key[j]%4]
		}
	case Staircase:
		fill(key, 0)
		if i < 4*len(key) {
			key[i/4] = 0x80 >> (i % 4 * 2)
		}
	}
}

// StableSort returns the records of data in stable key order.
func StableSort(data []byte, layout record.Layout) []byte {
	records := slices.Collect(slices.Chunk(data, layout.Size))
	slices.SortStableFunc(records, Comparator(layout))
	return bytes.Join(records, nil)
}

// Layouts draws gensort's layout, or any with records of up to 300 bytes and a plain key or typed ones.
var Layouts = rapid.Custom(func(t *rapid.T) record.Layout {
	switch rapid.IntRange(0, 3).Draw(t, "kind of layout") {
	case 0:
		return record.Gensort
	case 1, 2:
		return TypedLayouts.Draw(t, "typed")
	}
	size := rapid.IntRange(1, 300).Draw(t, "size")
	keySize := rapid.IntRange(1, size).Draw(t, "key size")
	return record.Layout{Size: size, KeySize: keySize, KeyOffset: rapid.IntRange(0, size-keySize).Draw(t, "key offset")}
})
