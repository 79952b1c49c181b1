package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// dirtyWindow bounds what generation has written and the disk has not. A file with much of that
// is slow to remove, which would hold up an interruption.
const dirtyWindow = 64 << 20

// PartName is the name of a generated input's file. In name order they are the whole input.
func PartName(index int) string { return fmt.Sprintf("part-%06d", index) }

// generate writes one file in each directory. Records are numbered across the job, so its input is
// the same however many workers and directories share it.
func (a *agent) generate(ctx context.Context, g Generate) (Answer, error) {
	before, dirs := meter.Process(), within(a.space.data, g.Input.name())
	first, end := parallel.Share(g.Records, g.Share.Of, g.Share.Index)
	sums := make([]gensort.Checksum, len(dirs))
	err := parallel.Each(ctx, len(dirs), len(dirs), func(_, i int) (err error) {
		lo, hi := parallel.Share(end-first, len(dirs), i)
		sums[i], err = generateFile(ctx, filepath.Join(dirs[i], PartName(g.Share.Index*len(dirs)+i)), gensort.GenerateOptions{
			Kind: g.Kind, Begin: gensort.Number{Lo: uint64(first + lo)}, Count: hi - lo, Threads: max(g.Threads/len(dirs), 1),
			Progress: func(bytes int64) { a.generated.Add(bytes) },
		})
		return err
	})
	bytes := (end - first) * gensort.RecordSize
	answer := Answer{Usage: resultfile.Work{Bytes: bytes, WriteBytes: bytes, CPUSeconds: meter.Process().CPUSeconds - before.CPUSeconds}}
	for _, sum := range sums {
		answer.Checksum = answer.Checksum.Add(sum)
	}
	return answer, err
}

// generateFile leaves no dirty page, whose write-back would count against a trial.
func generateFile(ctx context.Context, path string, options gensort.GenerateOptions) (sum gensort.Checksum, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return sum, err
	}
	file, err := storage.FS{}.Create(path)
	if err != nil {
		return sum, err
	}
	if err = file.Reserve(0, options.Count * gensort.RecordSize); err == nil {
		sum, err = gensort.Generate(ctx, &eagerWriter{file: file}, options)
	}
	if err == nil {
		err = file.Sync()
	}
	return sum, cmp.Or(err, file.Close())
}

// eagerWriter sends each write on to the disk at once. Unlike disk.Writer it copies nothing, since
// the generator's pieces are large and aligned already.
type eagerWriter struct {
	file   *storage.File
	offset int64
}

func (w *eagerWriter) Write(p []byte) (int, error) {
	at, size := w.offset, int64(len(p))
	w.offset += size
	err := cmp.Or(w.file.WriteAt(p, at), w.file.WriteBack(at, size, false))
	if err == nil && at >= dirtyWindow {
		err = w.file.WriteBack(at-dirtyWindow, size, true)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
