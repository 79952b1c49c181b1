package testkeys

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
)

// typedKey decodes values and compares those. It shares nothing with the product, which rearranges bits.
type typedKey struct {
	offset, size int
	letter       byte // b, u, i or f
	little, desc bool
}

func typedKeys(layout record.Layout) (keys []typedKey) {
	for text := range strings.FieldsFuncSeq(layout.Key, func(r rune) bool { return r == ',' }) {
		words := strings.Split(text, ":")
		key := typedKey{letter: words[1][0], little: strings.HasSuffix(words[1], "le"), desc: len(words) == 3}
		key.offset, _ = strconv.Atoi(words[0]) // the layout has been checked
		key.size, _ = strconv.Atoi(strings.Trim(words[1], "bytesuifl"))
		if key.letter != 'b' {
			key.size /= 8
		}
		keys = append(keys, key)
	}
	return keys
}

var specialFloats = []float64{
	0, math.Copysign(0, -1), 1, -1, math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(math.NaN(), -1),
	math.SmallestNonzeroFloat32, -math.SmallestNonzeroFloat64,
}

// shape gives the key's value the shape, whatever its byte order. Among the edges of floats are the special ones.
func (k typedKey) shape(shape Shape, rec []byte, i, n int, random *rand.Rand) {
	key := rec[k.offset:][:k.size]
	shapeKey(shape, key, i, n, random)
	if shape == Edges && k.letter == 'f' && random.IntN(2) == 0 {
		if special := specialFloats[random.IntN(len(specialFloats))]; k.size == 4 {
			binary.BigEndian.PutUint32(key, math.Float32bits(float32(special)))
		} else {
			binary.BigEndian.PutUint64(key, math.Float64bits(special))
		}
	}
	if k.little {
		slices.Reverse(key)
	}
}

func (k typedKey) unsigned(rec []byte) (value uint64) {
	for i, b := range rec[k.offset:][:k.size] {
		if k.little {
			value += uint64(b) << (8 * i)
		} else {
			value = value*256 + uint64(b)
		}
	}
	return value
}

func (k typedKey) signed(rec []byte) int64 {
	unused := 64 - 8*k.size
	return int64(k.unsigned(rec)<<unused) >> unused
}

func (k typedKey) float(rec []byte) float64 {
	if k.size == 4 {
		return float64(math.Float32frombits(uint32(k.unsigned(rec))))
	}
	return math.Float64frombits(k.unsigned(rec))
}

func (k typedKey) compare(a, b []byte) int {
	if k.desc {
		a, b = b, a
	}
	switch k.letter {
	case 'u':
		return cmp.Compare(k.unsigned(a), k.unsigned(b))
	case 'i':
		return cmp.Compare(k.signed(a), k.signed(b))
	case 'f':
		return k.compareFloats(a, b)
	}
	return bytes.Compare(a[k.offset:][:k.size], b[k.offset:][:k.size])
}

// compareFloats follows the words of IEEE 754's totalOrder.
func (k typedKey) compareFloats(a, b []byte) int {
	sign := func(rec []byte) int { return cmp.Or(cmp.Compare(k.signed(rec), 0), 1) }
	switch x, y := k.float(a), k.float(b); {
	case sign(a) != sign(b):
		return sign(a)
	case math.IsNaN(x) && math.IsNaN(y):
		return sign(a) * cmp.Compare(k.unsigned(a), k.unsigned(b))
	case math.IsNaN(x):
		return sign(a)
	case math.IsNaN(y):
		return -sign(a)
	default:
		return cmp.Compare(x, y)
	}
}

// Comparator returns the order of a layout's records.
func Comparator(layout record.Layout) func(a, b []byte) int {
	keys := typedKeys(layout)
	if keys == nil {
		return func(a, b []byte) int { return bytes.Compare(layout.PlainKey(a), layout.PlainKey(b)) }
	}
	return func(a, b []byte) int {
		for _, key := range keys {
			if order := key.compare(a, b); order != 0 {
				return order
			}
		}
		return 0
	}
}

// Typed returns the layout of records with typed keys, which must be valid.
func Typed(size int, key string) record.Layout {
	layout, err := record.FromOptions(size, 0, 0, key)
	if err != nil {
		panic(err)
	}
	return layout
}

// TypedLayouts draws layouts with typed keys, which may overlap. Many have the tiny records that kernels treat apart.
var TypedLayouts = rapid.Custom(func(t *rapid.T) record.Layout {
	size := rapid.OneOf(rapid.IntRange(1, 16), rapid.IntRange(32, 64), rapid.IntRange(1, 300)).Draw(t, "size")
	keys := make([]string, rapid.SampledFrom([]int{1, 1, 2, 2, 3, 4, record.MaxKeys}).Draw(t, "keys"))
	for i := range keys {
		width := rapid.IntRange(1, min(size, 40)).Draw(t, "bytes")
		name := fmt.Sprint("bytes", width)
		letter := rapid.SampledFrom([]string{"f", "i", "u", "bytes"}).Draw(t, "class")
		bits := rapid.SampledFrom([]int{64, 32, 16, 8}).Draw(t, "bits")
		if letter != "bytes" && bits <= 8*size && (letter != "f" || bits >= 32) {
			width, name = bits/8, fmt.Sprint(letter, bits)
			if bits > 8 {
				name += rapid.SampledFrom([]string{"le", "be"}).Draw(t, "byte order")
			}
		}
		keys[i] = fmt.Sprintf("%d:%s%s", rapid.IntRange(0, size-width).Draw(t, "offset"), name,
			rapid.SampledFrom([]string{"", ":desc"}).Draw(t, "direction"))
	}
	return Typed(size, strings.Join(keys, ","))
})
