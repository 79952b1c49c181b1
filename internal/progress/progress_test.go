package progress

import (
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestOffATerminalThereIsALinePerPhase(t *testing.T) {
	var out strings.Builder
	d := Lines(&out)
	d.Phase(resultfile.Sort, 2e9)
	d.Progress(1e9)
	d.Note("a note")
	d.Phase(resultfile.Merge, 0)
	d.Close()
	if want := "sort: 2.0 GB\na note\nmerge: 0 B\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
