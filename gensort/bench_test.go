package gensort_test

import (
	"path/filepath"
	"testing"

	"github.com/dsort/dsort/gensort"
)

const (
	benchBlock = 2560 * gensort.RecordSize // stays in the cache
	benchFile  = 100_000_000
)

func BenchmarkFill(b *testing.B) {
	for _, kind := range gensort.AllKinds() {
		b.Run("data="+string(kind), func(b *testing.B) {
			block := make([]byte, benchBlock)
			b.SetBytes(benchBlock)
			b.ReportAllocs()
			for b.Loop() {
				check(b, gensort.Fill(block, kind, gensort.Number{Lo: 1e9}))
			}
		})
	}
}

func BenchmarkSum(b *testing.B) {
	block := records(gensort.Binary, 0, benchBlock/gensort.RecordSize)
	b.SetBytes(benchBlock)
	b.ReportAllocs()
	for b.Loop() {
		gensort.Sum(block, gensort.RecordSize)
	}
}

func BenchmarkSummaryAdd(b *testing.B) {
	block := records(gensort.ASCII, 0, benchBlock/gensort.RecordSize)
	for _, c := range []struct {
		name   string
		format gensort.Format
	}{
		{"gensort", gensort.Format{}},
		{"ignore-case", gensort.Format{IgnoreCase: true}},
		{"64-4", gensort.Format{RecordSize: 64, KeySize: 4}},
	} {
		b.Run("format="+c.name, func(b *testing.B) {
			summary := gensort.Summary{Format: c.format}
			b.SetBytes(benchBlock)
			b.ReportAllocs()
			for b.Loop() {
				check(b, summary.Add(block))
			}
		})
	}
}

func BenchmarkGenerateFile(b *testing.B) {
	path := filepath.Join(b.TempDir(), "data")
	b.SetBytes(benchFile)
	b.ReportAllocs()
	for b.Loop() {
		must(gensort.GenerateFile(b.Context(), path, gensort.GenerateOptions{Count: benchFile / gensort.RecordSize}))
	}
}

func BenchmarkValidateFiles(b *testing.B) {
	path := filepath.Join(b.TempDir(), "data")
	must(gensort.GenerateFile(b.Context(), path, gensort.GenerateOptions{Count: benchFile / gensort.RecordSize}))
	b.SetBytes(benchFile)
	b.ReportAllocs()
	for b.Loop() {
		must(gensort.ValidateFiles(b.Context(), []string{path}, gensort.ValidateOptions{}))
	}
}
