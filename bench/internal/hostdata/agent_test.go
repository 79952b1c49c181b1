package hostdata

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/mem"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheInputIsTheSameHoweverItIsShared(t *testing.T) {
	const records = 50_003 // over two pieces
	want := make([]byte, records*gensort.RecordSize)
	must(t, gensort.Fill(want, gensort.Skew, gensort.Number{}))
	for _, shape := range []struct {
		workers, dirs int
		cold          bool
	}{{1, 1, false}, {1, 1, true}, {3, 2, false}, {7, 1, true}} {
		root, a := t.TempDir(), &Agent{Progress: &atomic.Int64{}}
		dirs := []string{filepath.Join(root, "a b"), filepath.Join(root, "$(c)\n")}[:shape.dirs]
		claim := call.Claim{Paths: dirs, Scratch: call.Claim{Scratch: dirs}.Join("scratch")}
		var sum gensort.Checksum
		for i := range shape.workers {
			made, err := a.generate(t.Context(), GenerateRequest{
				Dirs: claim.Join("made"), Kind: gensort.Skew, Records: records, RecordSize: gensort.RecordSize,
				Cold: shape.cold, Share: call.Share{Index: i, Of: shape.workers},
				Budget: mem.Budget{Memory: mem.MinBudget, Threads: 2},
			})
			must(t, err)
			sum = sum.Add(made.Checksum)
		}
		_, err := keepFiles(t.Context(), KeepRequest{claim, map[string]string{"made": "kept"}})
		must(t, err)
		var got []byte
		parts := shape.workers * shape.dirs
		for i := range parts {
			part, err := os.ReadFile(filepath.Join(dirs[i%shape.dirs], "kept", PartName(i)))
			must(t, err)
			if more := len(part)/gensort.RecordSize - records/parts; more < -1 || more > 1 {
				t.Errorf("%+v: part %d has %d bytes", shape, i, len(part))
			}
			got = append(got, part...)
		}
		if !bytes.Equal(got, want) || sum != gensort.Sum(want, gensort.RecordSize) {
			t.Errorf("%+v gave other records, or the checksum %v", shape, sum)
		}
		if counted := a.Progress.Load(); counted != int64(len(want)) {
			t.Errorf("%+v counted %d bytes", shape, counted)
		}
	}
}

func TestExistingInputMustBeWholeRecordsOfEverySize(t *testing.T) {
	path := filepath.Join(t.TempDir(), "input")
	must(t, os.WriteFile(path, make([]byte, 150), 0o666))
	_, err := CheckInputHere(t.Context(),
		InputRequest{Inputs: []string{path}, Layouts: []record.Layout{{Size: 50, KeySize: 1}, record.Gensort}})
	if err == nil || !strings.Contains(err.Error(), "150") {
		t.Errorf("a record and a half: %v", err)
	}
}

func TestShareOfFiles(t *testing.T) {
	for _, test := range []struct {
		sizes []int64
		want  []int // how many files each share has
	}{
		{[]int64{100, 100, 100, 100}, []int{2, 2}},
		{[]int64{900, 100, 400, 400}, []int{1, 3}},
		{[]int64{0, 0}, []int{2, 0}},
		{[]int64{100, 0}, []int{0, 1, 1}},
		{[]int64{1 << 60, 0}, []int{0, 1, 1}},
	} {
		var files, all []input.File
		for i, size := range test.sizes {
			files = append(files, input.File{Path: PartName(i), Size: size})
		}
		var got []int
		for i := range test.want {
			own := shareOfFiles(files, call.Share{Index: i, Of: len(test.want)})
			got = append(got, len(own))
			all = append(all, own...)
		}
		if !slices.Equal(got, test.want) || !slices.Equal(all, files) {
			t.Errorf("%v gave shares of %v files", test.sizes, got)
		}
	}
}
