package gensort

import (
	"bytes"
	"io"
	"slices"
	"testing"
)

func isGenerated(t *testing.T, data []byte, likely GenerateOptions) bool {
	t.Helper()
	is, err := IsGenerated(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), likely)
	if err != nil {
		t.Fatal(err)
	}
	return is
}

func TestGeneratedDataIsRecognizedUntilItIsChanged(t *testing.T) {
	for _, kind := range AllKinds() {
		for _, size := range []int{4, 12, 46, 100, 5000} {
			for _, begin := range []Number{{}, {Lo: 1_234_567}} {
				made := GenerateOptions{Kind: kind, RecordSize: size, Begin: begin, Count: 120}
				if made.Check() != nil {
					continue
				}
				data := make([]byte, made.bytes())
				fillSized(data, kind, size, uint128(begin))
				var likely GenerateOptions
				if kind == Few || kind == Zipf || size < 46 {
					likely.Begin = begin
				}
				if !isGenerated(t, data, likely) {
					t.Errorf("%+v is not recognized", made)
				}
				records := slices.Collect(slices.Chunk(data, size))
				slices.SortStableFunc(records, bytes.Compare)
				for name, other := range map[string][]byte{
					"sorted": slices.Concat(records...), "extended": slices.Concat(data, make([]byte, size)),
					"headed": slices.Concat(bytes.Repeat([]byte("x"), size), data),
				} {
					// Reversed keys with no payload become Sorted records.
					isSorted := name == "sorted" && (kind == Sorted || kind == Reversed && size <= keySize)
					if !isSorted && isGenerated(t, other, likely) {
						t.Errorf("%+v is recognized when %s", made, name)
					}
				}
			}
		}
	}
}

func TestOtherDataIsNotRecognized(t *testing.T) {
	for _, data := range [][]byte{
		[]byte("1"), []byte("precious\n"), make([]byte, 100), make([]byte, 3_000_000),
		bytes.Repeat([]byte("a line of text that has 32 byte\n"), 100),
	} {
		if isGenerated(t, data, GenerateOptions{}) {
			t.Errorf("%.40q is recognized", data)
		}
	}
}
