package gensort

import (
	"context"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
)

// Any record may be the first of a file, and a file may have any number of them.
func TestGeneratedRecordsAreNeverRefused(t *testing.T) {
	for _, kind := range AllKinds() {
		for _, size := range []int{1, 2, 3, 8, 12, 99, 100, 101, 5000} {
			if kind.check(size) != nil {
				continue
			}
			count := min(3000, 500_000/size)
			if size == 1 {
				count = 256 // there are no more sorted records of one byte
			}
			data := make([]byte, count*size)
			if err := FillSized(data, kind, size, Number{}); err != nil {
				t.Fatal(err)
			}
			want := input.Records{Layout: record.Layout{Size: size, KeySize: 1}}
			for first := range count {
				for _, records := range []int{1, 3, 30, 60, 200} {
					file := data[first*size : min(first+records, count)*size]
					if err := want.Check(string(kind), int64(len(file)), file[:min(len(file), 500)]); err != nil {
						t.Fatalf("%d records from %d: %v", records, first, err)
					}
				}
			}
		}
	}
}

func TestValidateRefusesTextUnlessRaw(t *testing.T) {
	text := strings.Repeat("100000000\n", 100)
	if _, err := Validate(context.Background(), strings.NewReader(text), ValidateOptions{}); err == nil ||
		!strings.Contains(err.Error(), "lines of 10 bytes, not 100-byte records; use RecordSize 10") {
		t.Errorf("got %v, want a refusal", err)
	}
	summary, err := Validate(context.Background(), strings.NewReader(text), ValidateOptions{Raw: true})
	if err != nil || summary.Records != 10 {
		t.Errorf("raw: got %d records, %v; want 10", summary.Records, err)
	}
}
