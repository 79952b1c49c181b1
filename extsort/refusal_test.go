package extsort_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/extsort"
)

func TestTextOfAnotherWidthNeedsRaw(t *testing.T) {
	t.Chdir(t.TempDir())
	text := strings.Repeat("100000000\n", 100)
	if err := os.WriteFile("lines", []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	var sorted bytes.Buffer
	for name, sort := range map[string]func(extsort.ExternalOptions) error{
		"files": func(options extsort.ExternalOptions) error {
			return extsort.SortFiles(t.Context(), "out", []string{"lines"}, options)
		},
		"stream": func(options extsort.ExternalOptions) error {
			return extsort.SortStream(t.Context(), &sorted, strings.NewReader(text), options)
		},
	} {
		said := fmt.Sprint(sort(extsort.ExternalOptions{}))
		if !strings.Contains(said, "use RecordSize 10") || !strings.HasSuffix(said, "use Raw") {
			t.Errorf("%s: got %s, want a refusal that names the options", name, said)
		}
		if err := sort(extsort.ExternalOptions{Raw: true}); err != nil {
			t.Errorf("%s, raw: %v", name, err)
		}
	}
	if sorted.String() != text {
		t.Error("the stream's equal records did not come out as they went in")
	}
	err := extsort.SortFiles(t.Context(), "out", []string{"lines"}, extsort.ExternalOptions{Raw: true})
	if said := fmt.Sprint(err); !strings.Contains(said, "use Replace") {
		t.Errorf("over an earlier output: got %s, want the option that replaces it", said)
	}
}
