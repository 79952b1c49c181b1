package protocol

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"math/bits"
	"slices"
)

var (
	errCutShort  = errors.New("it is cut short")
	errNotFinite = errors.New("a number in it is not finite")
)

// coder turns values into a row of varints and bytes, or such a row back into values. Each of its functions does either
// through one pointer, so a message lists its fields once for both directions. Encoding only reads the values.
type coder struct {
	// row is what has been encoded so far, or what is left to decode.
	row      []byte
	decoding bool
	// err is the first fault. After one, decoding gives zeros.
	err error
}

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.row = nil
}

func codeInteger[T ~int | ~int64 | ~uint32 | ~uint64](c *coder, value *T) {
	if !c.decoding {
		c.row = binary.AppendVarint(c.row, int64(*value))
		return
	}
	n, size := binary.Varint(c.row)
	if size <= 0 {
		c.fail(errCutShort)
		return
	}
	*value = T(n)
	c.row = c.row[size:]
}

func codeBool(c *coder, value *bool) {
	n := 0
	if *value {
		n = 1
	}
	codeInteger(c, &n)
	if c.decoding {
		*value = n != 0
	}
}

// codeSeconds refuses what the result file could not hold. It puts the exponent last, which makes round numbers short.
func codeSeconds(c *coder, value *float64) {
	reversed := bits.ReverseBytes64(math.Float64bits(*value))
	codeInteger(c, &reversed)
	if c.decoding {
		*value = math.Float64frombits(bits.ReverseBytes64(reversed))
	}
	if math.IsNaN(*value) || math.IsInf(*value, 0) {
		c.fail(errNotFinite)
	}
}

// codeLength returns the number of items that follow. Each takes a byte or more, which bounds what a row can claim.
func codeLength(c *coder, length int) int {
	codeInteger(c, &length)
	if c.decoding && (length < 0 || length > len(c.row)) {
		c.fail(errCutShort)
		return 0
	}
	return length
}

// codeBytes decodes without a copy, so the value keeps the row in memory.
func codeBytes[T ~[]byte](c *coder, value *T) {
	length := codeLength(c, len(*value))
	if !c.decoding {
		c.row = append(c.row, *value...)
	} else if length > 0 {
		*value = c.row[:length:length]
		c.row = c.row[length:]
	}
}

func codeString[T ~string](c *coder, value *T) {
	length := codeLength(c, len(*value))
	if !c.decoding {
		c.row = append(c.row, *value...)
		return
	}
	*value = T(c.row[:length])
	c.row = c.row[length:]
}

// isPresent codes whether a pointer is set. If so, the caller codes what it points to.
func isPresent[T any](c *coder, pointer **T) bool {
	present := *pointer != nil
	codeBool(c, &present)
	if c.decoding && present {
		*pointer = new(T)
	}
	return present
}

func codeCounters(c *coder, counters *map[string]int64) {
	length := codeLength(c, len(*counters))
	if length == 0 {
		return
	}
	if !c.decoding {
		for _, name := range slices.Sorted(maps.Keys(*counters)) {
			codeString(c, &name)
			codeInteger(c, new((*counters)[name]))
		}
		return
	}
	*counters = map[string]int64{}
	for range length {
		var name string
		var count int64
		codeString(c, &name)
		codeInteger(c, &count)
		(*counters)[name] = count
	}
}
