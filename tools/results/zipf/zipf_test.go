package zipf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestZipfText(t *testing.T) {
	var text, table, uniq strings.Builder
	size, want, err := Write(&text, 2e6, 1000)
	if err != nil || size != int64(text.Len()) || size < 2e6 || want.distinct != 1000 {
		t.Fatalf("wrote %d bytes of %+v: %v", size, want, err)
	}
	counts := map[string]int{}
	for word := range strings.FieldsFuncSeq(text.String(), func(r rune) bool { return !unicode.IsLetter(r) }) {
		counts[word]++
	}
	ranked := slices.Sorted(maps.Values(counts))
	slices.Reverse(ranked)
	if fall := float64(ranked[9]) / float64(ranked[99]); fall < 8.5 || fall > 11 {
		t.Errorf("the 10th word is %.1f times as frequent as the 100th", fall)
	}
	for word, count := range counts {
		fmt.Fprintln(&table, word, count)
		fmt.Fprintf(&uniq, "%7d %s\n", count, word)
	}
	for output, right := range map[string]bool{table.String(): true, uniq.String(): true, "X" + table.String(): false} {
		if got, err := readTally(strings.NewReader(output)); err != nil || (got == want) != right {
			t.Errorf("%.20q...: got %+v, %v; the text has %+v", output, got, err, want)
		}
	}
}
