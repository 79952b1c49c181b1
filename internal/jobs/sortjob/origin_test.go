package sortjob

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/input"
)

func TestOnlyGensortsRecordsPassForThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "input")
	isForeign := func(data []byte) bool {
		err := os.WriteFile(path, data, 0o666)
		foreign, readErr := holdsForeignRecords(t.Context(), input.File{Path: path, Size: int64(len(data))})
		if err := errors.Join(err, readErr); err != nil {
			t.Fatal(err)
		}
		return foreign
	}
	data := make([]byte, 64*gensort.RecordSize)
	if !isForeign(data) {
		t.Error("zeros pass")
	}
	for _, kind := range gensort.AllKinds() {
		if err := gensort.Fill(data, kind, gensort.Number{Lo: 1 << 40}); err != nil {
			t.Fatal(err)
		}
		if isForeign(data) == slices.Contains(gensort.Kinds(), kind) {
			t.Errorf("%s records are foreign: %v", kind, isForeign(data))
		}
		if !isForeign(bytes.Repeat(data[:gensort.RecordSize], 64)) {
			t.Errorf("copies of one %s record pass", kind)
		}
	}
}
