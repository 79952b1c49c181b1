package gensort_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/dsort/dsort/gensort"
)

func TestFilesAndStreamsAgree(t *testing.T) {
	const mib = 1 << 20
	data := records(gensort.Binary, 0, 110_000)
	formats := []gensort.Format{{RecordSize: 100, KeySize: 10}, {RecordSize: mib, KeySize: 9, KeyOffset: mib - 9}}
	for _, f := range formats {
		data := data[:len(data)/f.RecordSize*f.RecordSize]
		dir := t.TempDir()
		parts := map[string][]byte{
			"a": nil, "b": data[:f.RecordSize], "c": nil, "d": data[f.RecordSize:], "_SUCCESS": {1},
		}
		for name, part := range parts {
			check(t, os.WriteFile(filepath.Join(dir, name), part, 0o666))
		}
		want := plainSummary(data, f)
		for _, threads := range []int{1, 1000} {
			var progress int64
			opts := gensort.ValidateOptions{Format: f, Threads: threads, Progress: func(n int64) { progress += n }}
			files := must(gensort.ValidateFiles(t.Context(), []string{dir}, opts))
			stream := must(gensort.Validate(t.Context(), iotest.HalfReader(bytes.NewReader(data)), opts))
			if !reflect.DeepEqual(files, want) || !reflect.DeepEqual(stream, want) || progress != 2*int64(len(data)) {
				t.Errorf("%+v on %d threads: a summary or the progress is wrong", f, threads)
			}
		}
	}
}

// sparseFile returns a file of zeros that takes no room on the disk.
func sparseFile(t *testing.T, size int64) string {
	path := filepath.Join(t.TempDir(), "data")
	check(t, os.WriteFile(path, nil, 0o666))
	check(t, os.Truncate(path, size))
	// The clock of file times is coarse, so a change could otherwise go unseen.
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	return path
}

func TestAFileThatChangesIsAnError(t *testing.T) {
	const size = 40_000_000
	for name, change := range map[string]func(path string) error{
		"truncated": func(path string) error { return os.Truncate(path, 1000) },
		"extended":  func(path string) error { return os.Truncate(path, size+100) },
		"replaced":  func(path string) error { return os.Rename(sparseFile(t, size+100), path) },
		"touched":   func(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) },
		"removed":   os.Remove,
	} {
		path := sparseFile(t, size)
		opts := gensort.ValidateOptions{Threads: 1, Progress: func(int64) {
			if change != nil {
				if err := change(path); err != nil {
					t.Error(err)
				}
			}
			change = nil
		}}
		_, err := gensort.ValidateFiles(t.Context(), []string{path}, opts)
		if err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestValidationMemoryIsBounded(t *testing.T) {
	path := sparseFile(t, 100_000_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	summary := must(gensort.ValidateFiles(t.Context(), []string{path}, gensort.ValidateOptions{Threads: 2}))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 || summary.Duplicates != 999_999 {
		t.Errorf("allocated %d bytes and found %d duplicates", allocated, summary.Duplicates)
	}
}

func TestValidationStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	opts := gensort.ValidateOptions{Progress: func(int64) { cancel() }}
	if _, err := gensort.ValidateFiles(ctx, []string{sparseFile(t, 1e10)}, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// A decompressor reports a cut stream this way, perhaps at the end of a record.
func TestAReadErrorIsNotTheEnd(t *testing.T) {
	r := io.MultiReader(bytes.NewReader(make([]byte, 300)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := gensort.Validate(t.Context(), r, gensort.ValidateOptions{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
