package extsort

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/testkeys"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("%v is left behind, %v", left, err)
	}
}

func TestSortsMoreThanFitsInMemory(t *testing.T) {
	layout := record.Layout{Size: 1000, KeySize: 10}
	data := testkeys.Records(testkeys.ThreeKeys, layout, 70_000, 1)
	want, dir, tmp := testkeys.StableSort(data, layout), t.TempDir(), t.TempDir()
	var phases []string
	options := ExternalOptions{
		Options: optionsFor(layout, 2), Memory: mem.MinBudget, TempDirs: []string{tmp}, NoSync: true,
		Progress: func(p Progress) { phases = append(phases, p.Phase) },
	}
	a, b, out := filepath.Join(dir, "a"), filepath.Join(dir, "b"), filepath.Join(dir, "out")
	must(t, errors.Join(os.WriteFile(a, data[:3e6], 0o666), os.WriteFile(b, data[3e6:], 0o666)))
	must(t, SortFiles(t.Context(), out, []string{a, b}, options))
	if got, err := os.ReadFile(out); !bytes.Equal(got, want) {
		t.Errorf("the file is not the stable sort of the inputs, %v", err)
	}
	if !slices.Equal(slices.Compact(phases), []string{"sample", "sort", "merge"}) {
		t.Errorf("progress went through %q", phases)
	}
	if err := SortFiles(t.Context(), out, []string{a}, options); !errors.Is(err, fs.ErrExist) {
		t.Errorf("an earlier output gave %v", err)
	}
	options.Replace = true
	must(t, SortFiles(t.Context(), out, []string{a}, options))

	var got bytes.Buffer
	must(t, SortStream(t.Context(), &got, bytes.NewReader(data), options))
	if !bytes.Equal(got.Bytes(), want) {
		t.Error("the stream is not the stable sort of the input")
	}
	checkEmpty(t, tmp)
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestAFailedStreamSaysWhyAndLeavesNothing(t *testing.T) {
	broken, records := errors.New("it broke"), strings.Repeat("x", 300)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	never, writer := io.Pipe()
	defer func() { must(t, writer.Close()) }()
	for _, c := range []struct {
		want   string
		ctx    context.Context
		dst    io.Writer
		src    io.Reader
		memory int64
		is     error
	}{
		{"it broke", t.Context(), io.Discard, iotest.ErrReader(broken), 0, broken},
		{"it broke", t.Context(), failingWriter{broken}, strings.NewReader(records), 0, broken},
		{"canceled", cancelled, io.Discard, never, 0, context.Canceled},
		{"299 bytes", t.Context(), io.Discard, strings.NewReader(records[1:]), 0, nil},
		{"at least 64000000", t.Context(), io.Discard, strings.NewReader(records), 1000, nil},
		{"281 TB", t.Context(), io.Discard, strings.NewReader(records), 282e12, nil},
	} {
		tmp := t.TempDir()
		err := SortStream(c.ctx, c.dst, c.src, ExternalOptions{Memory: c.memory, TempDirs: []string{tmp}})
		if err == nil || !strings.Contains(err.Error(), c.want) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		checkEmpty(t, tmp)
	}
}
