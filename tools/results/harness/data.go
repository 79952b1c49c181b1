package harness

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

// Dataset is an input in the working directory.
type Dataset struct {
	Name     string
	Bytes    int64
	Checksum gensort.Checksum
	Shares   int // if not zero, it is a directory with subdirectories 0, 1, ..., one for each worker
}

func (d Dataset) Records() int64 { return d.Bytes / gensort.RecordSize }

// Generator makes inputs, and keeps the first error.
type Generator struct {
	*Lab
	Err error
}

func (g *Generator) File(name string, kind gensort.Kind, bytes int64) Dataset {
	d := Dataset{Name: name, Bytes: bytes}
	if g.Err == nil {
		opts := gensort.GenerateOptions{Kind: kind, Count: d.Records()}
		d.Checksum, g.Err = gensort.GenerateFile(g.Ctx, g.Path(name), opts)
	}
	return d
}

func (g *Generator) Shares(name string, kind gensort.Kind, shares int, bytesEach int64) Dataset {
	d := Dataset{Name: name, Shares: shares}
	opts := gensort.GenerateOptions{Kind: kind, Count: bytesEach / gensort.RecordSize}
	g.Err = errors.Join(g.Err, os.MkdirAll(g.Path(name), 0o777))
	for i := 0; i < shares && g.Err == nil; i++ {
		var sum gensort.Checksum
		opts.Begin.Lo = uint64(d.Records())
		sum, g.Err = gensort.GenerateDir(g.Ctx, filepath.Join(g.Path(name), strconv.Itoa(i)), 1, opts)
		d.Checksum = d.Checksum.Add(sum)
		d.Bytes += opts.Count * gensort.RecordSize
	}
	return d
}

func (g *Generator) Sorted(name string, from Dataset) Dataset {
	if g.Err == nil {
		g.Err = g.Do("dsort sort --no-sync " + from.Name + " -o " + name)
	}
	from.Name = name
	return from
}

// Rewritten returns a copy of an input that change has been applied to.
func (g *Generator) Rewritten(name string, from Dataset, change func(records []byte)) Dataset {
	var records []byte
	if g.Err == nil {
		records, g.Err = os.ReadFile(g.Path(from.Name))
	}
	if g.Err == nil {
		change(records)
		g.Err = os.WriteFile(g.Path(name), records, 0o666)
	}
	return Dataset{Name: name, Bytes: from.Bytes, Checksum: gensort.Sum(records, gensort.RecordSize)}
}

func ReverseRecords(records []byte) {
	slices.Reverse(records)
	for record := range slices.Chunk(records, gensort.RecordSize) {
		slices.Reverse(record)
	}
}

func EqualKeys(records []byte) {
	for record := range slices.Chunk(records, gensort.RecordSize) {
		copy(record, "equal keys")
	}
}

// summarize reads the output, which is a file or each worker's partitions, and compares it with in.
func (l *Lab) summarize(in Dataset) (gensort.Summary, error) {
	paths := PartitionsIn(l.Path(outputName), "*")
	if len(paths) == 0 {
		paths = []string{l.Path(outputName)}
	}
	return l.SummarizeFiles(in, paths)
}

// PartitionsIn returns the partitions in those directories below root that match a pattern.
func PartitionsIn(root, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(root), pattern+"/partition.*") // it fails only on a bad pattern
	for i := range paths {
		paths[i] = filepath.Join(root, paths[i])
	}
	return paths
}

func (l *Lab) SummarizeFiles(in Dataset, paths []string) (gensort.Summary, error) {
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(filepath.Base(a), filepath.Base(b)) })
	found, err := gensort.ValidateFiles(l.Ctx, paths, gensort.ValidateOptions{})
	if err == nil && (found.Records != in.Records() || found.Checksum != in.Checksum) {
		err = fmt.Errorf("the output has %d records with checksum %v; %s has %d with %v",
			found.Records, found.Checksum, in.Name, in.Records(), in.Checksum)
	}
	return found, err
}

func (l *Lab) SameRecords(in Dataset) func() error {
	return func() error {
		_, err := l.summarize(in)
		return err
	}
}

func (l *Lab) sortedRecords(in Dataset) func() error {
	return func() error { return InOrder(l.summarize(in)) }
}

func InOrder(found gensort.Summary, err error) error {
	if err == nil && !found.Sorted() {
		return errors.New("the output is out of order")
	}
	return err
}
