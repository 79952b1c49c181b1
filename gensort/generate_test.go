package gensort_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/dsort/dsort/gensort"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func records(kind gensort.Kind, first uint64, count int) []byte {
	data := make([]byte, count*gensort.RecordSize)
	if err := gensort.Fill(data, kind, gensort.Number{Lo: first}); err != nil {
		panic(err)
	}
	return data
}

func TestEveryWayOfGeneratingAgrees(t *testing.T) {
	const count = 50_003
	begin := gensort.Number{Hi: math.MaxUint64, Lo: math.MaxUint64 - count/2}
	for i, kind := range gensort.Kinds() {
		want := make([]byte, count*gensort.RecordSize)
		check(t, gensort.Fill(want, kind, begin))
		var progress int64
		opts := gensort.GenerateOptions{Kind: kind, Begin: begin, Count: count, Threads: i}
		opts.Progress = func(n int64) { progress += n }

		file, dir := filepath.Join(t.TempDir(), "file"), t.TempDir()
		fileSum := must(gensort.GenerateFile(t.Context(), file, opts))
		dirSum := must(gensort.GenerateDir(t.Context(), dir, i+1, opts))
		var joined []byte
		for _, entry := range must(os.ReadDir(dir)) {
			joined = append(joined, must(os.ReadFile(filepath.Join(dir, entry.Name())))...)
		}
		if !bytes.Equal(must(os.ReadFile(file)), want) || !bytes.Equal(joined, want) {
			t.Errorf("%s: the file or the parts differ from Fill", kind)
		}
		if sum := gensort.Sum(want, gensort.RecordSize); fileSum != sum || dirSum != sum {
			t.Errorf("%s: checksums %v and %v, want %v", kind, fileSum, dirSum, sum)
		}
		if progress != 2*int64(len(want)) {
			t.Errorf("%s: progress of %d bytes, want %d", kind, progress, 2*len(want))
		}
	}
}

func TestCancelledGenerationLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	old := filepath.Join(dir, "old")
	check(t, os.WriteFile(old, []byte("precious"), 0o666))
	cancelled := func() (context.Context, gensort.GenerateOptions) {
		ctx, cancel := context.WithCancel(t.Context())
		return ctx, gensort.GenerateOptions{Count: 200_000, Progress: func(int64) { cancel() }}
	}
	ctx, opts := cancelled()
	if _, err := gensort.GenerateFile(ctx, old, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("GenerateFile: %v", err)
	}
	ctx, opts = cancelled()
	if _, err := gensort.GenerateDir(ctx, filepath.Join(dir, "parts"), 50, opts); !errors.Is(err, context.Canceled) {
		t.Errorf("GenerateDir: %v", err)
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 1 || string(must(os.ReadFile(old))) != "precious" {
		t.Errorf("the directory holds %v, or the old file changed", entries)
	}
}

func TestGenerateStopsAtAFailedWrite(t *testing.T) {
	r, w := io.Pipe()
	check(t, r.Close())
	endless := gensort.GenerateOptions{Count: 1e15}
	if _, err := gensort.Generate(t.Context(), w, endless); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []gensort.GenerateOptions{{Kind: "text"}, {Count: -1}, {Count: math.MaxInt64 / 50}} {
		if _, err := gensort.Generate(t.Context(), io.Discard, opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
	if gensort.Fill(make([]byte, 150), gensort.Binary, gensort.Number{}) == nil {
		t.Error("Fill accepted half a record")
	}
}

func TestBlocksNeedNoAllocation(t *testing.T) {
	block := make([]byte, 1000*gensort.RecordSize)
	for _, kind := range gensort.AllKinds() {
		var summary gensort.Summary
		if n := testing.AllocsPerRun(5, func() {
			check(t, gensort.Fill(block, kind, gensort.Number{}))
			check(t, summary.Add(block))
		}); n != 0 {
			t.Errorf("%s: %v allocations", kind, n)
		}
	}
}

func TestChecksumText(t *testing.T) {
	sum := gensort.Checksum{Lo: math.MaxUint64}.Add(gensort.Checksum{Lo: 0xac})
	if sum.String() != "100000000000000ab" {
		t.Errorf("the carry is lost: %v", sum)
	}
	good := []string{"100000000000000ab", "0X00100000000000000AB", " 100000000000000ab\r\n"}
	for _, text := range append(good, "", "0x", "-0", "+1", "1_0", "g", "100000000000000000000000000000000") {
		var got gensort.Checksum
		err := got.UnmarshalText([]byte(text))
		if (err == nil) != slices.Contains(good, text) || err == nil && got != sum {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}
