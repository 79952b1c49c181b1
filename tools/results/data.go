package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/dsort/dsort/gensort"
)

// dataset is an input in the working directory.
type dataset struct {
	name     string
	bytes    int64
	checksum gensort.Checksum
	shares   int // if not zero, it is a directory with subdirectories 0, 1, ..., one for each worker
}

func (d dataset) records() int64 { return d.bytes / gensort.RecordSize }

// generator makes inputs, and keeps the first error.
type generator struct {
	*lab
	err error
}

func (g *generator) file(name string, kind gensort.Kind, bytes int64) dataset {
	d := dataset{name: name, bytes: bytes}
	if g.err == nil {
		opts := gensort.GenerateOptions{Kind: kind, Count: d.records()}
		d.checksum, g.err = gensort.GenerateFile(g.ctx, g.path(name), opts)
	}
	return d
}

func (g *generator) shares(name string, kind gensort.Kind, shares int, bytesEach int64) dataset {
	d := dataset{name: name, shares: shares}
	opts := gensort.GenerateOptions{Kind: kind, Count: bytesEach / gensort.RecordSize}
	g.err = errors.Join(g.err, os.MkdirAll(g.path(name), 0o777))
	for i := 0; i < shares && g.err == nil; i++ {
		var sum gensort.Checksum
		opts.Begin.Lo = uint64(d.records())
		sum, g.err = gensort.GenerateDir(g.ctx, filepath.Join(g.path(name), strconv.Itoa(i)), 1, opts)
		d.checksum, d.bytes = d.checksum.Add(sum), d.bytes+opts.Count*gensort.RecordSize
	}
	return d
}

func (g *generator) sorted(name string, from dataset) dataset {
	if g.err == nil {
		g.err = g.do("dsort sort --no-sync " + from.name + " -o " + name)
	}
	from.name = name
	return from
}

// rewritten returns a copy of an input that change has been applied to.
func (g *generator) rewritten(name string, from dataset, change func(records []byte)) dataset {
	var records []byte
	if g.err == nil {
		records, g.err = os.ReadFile(g.path(from.name))
	}
	if g.err == nil {
		change(records)
		g.err = os.WriteFile(g.path(name), records, 0o666)
	}
	return dataset{name: name, bytes: from.bytes, checksum: gensort.Sum(records, gensort.RecordSize)}
}

func reverseRecords(records []byte) {
	slices.Reverse(records)
	for record := range slices.Chunk(records, gensort.RecordSize) {
		slices.Reverse(record)
	}
}

func equalKeys(records []byte) {
	for record := range slices.Chunk(records, gensort.RecordSize) {
		copy(record, "equal keys")
	}
}

// summarize reads the output, which is a file or each worker's partitions, and compares it with in.
func (l *lab) summarize(in dataset) (gensort.Summary, error) {
	paths := partitionsIn(l.path(outputName), "*")
	if len(paths) == 0 {
		paths = []string{l.path(outputName)}
	}
	return l.summarizeFiles(in, paths)
}

// partitionsIn returns the partitions in those directories below root that match a pattern.
func partitionsIn(root, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(root), pattern+"/partition.*") // it fails only on a bad pattern
	for i := range paths {
		paths[i] = filepath.Join(root, paths[i])
	}
	return paths
}

func (l *lab) summarizeFiles(in dataset, paths []string) (gensort.Summary, error) {
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(filepath.Base(a), filepath.Base(b)) })
	found, err := gensort.ValidateFiles(l.ctx, paths, gensort.ValidateOptions{})
	if err == nil && (found.Records != in.records() || found.Checksum != in.checksum) {
		err = fmt.Errorf("the output has %d records with checksum %v; %s has %d with %v",
			found.Records, found.Checksum, in.name, in.records(), in.checksum)
	}
	return found, err
}

func (l *lab) sameRecords(in dataset) func() error {
	return func() error {
		_, err := l.summarize(in)
		return err
	}
}

func (l *lab) sortedRecords(in dataset) func() error {
	return func() error { return inOrder(l.summarize(in)) }
}

func inOrder(found gensort.Summary, err error) error {
	if err == nil && !found.Sorted() {
		return errors.New("the output is out of order")
	}
	return err
}
