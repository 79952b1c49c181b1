package validation

import (
	"testing"

	"github.com/dsort/dsort/gensort"
)

func TestChecksumsInEachNotation(t *testing.T) {
	// A terabyte's checksum passes 64 bits, where Hadoop's counter wraps.
	large := gensort.Checksum{Hi: 1, Lo: 1<<63 + 5}
	for _, c := range []struct {
		text string
		sum  gensort.Checksum
		want bool
	}{
		{"10", gensort.Checksum{Lo: 16}, true},
		{"10", gensort.Checksum{Lo: 10}, true},
		{"10", gensort.Checksum{Lo: 11}, false},
		{"10", gensort.Checksum{Hi: 1, Lo: 10}, true},
		{"0x10", gensort.Checksum{Lo: 10}, false},
		{"a", gensort.Checksum{Hi: 1, Lo: 10}, false},
		{"18000000000000005", large, true},
		{"27670116110564327429", large, true},
		{"-9223372036854775803", large, true},
		{"-9223372036854775802", large, false},
	} {
		expected, err := ParseChecksum(c.text)
		if err != nil || (expected.Check(c.sum) == nil) != c.want {
			t.Errorf("%s against %v: want %v; error %v", c.text, c.sum, c.want, err)
		}
	}
}
