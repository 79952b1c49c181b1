// Package sidefile safely writes the files that a command leaves beside its output, such as a result file or a profile.
package sidefile

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/parallel"
)

// lastWriteTime is how long a command that was told to stop waits for the reader of its results.
const lastWriteTime = time.Second

// CheckWritable finds out, before any work, whether a file could be published at path.
func CheckWritable(path string, options output.DraftOptions) error {
	draft, err := output.NewFileDraft(disk.FS{}, path, options)
	if err != nil {
		return err
	}
	return draft.Discard()
}

// Write publishes data as a file, or writes it to a stream. It tries even if ctx has ended.
func Write(ctx context.Context, path string, data []byte, options output.DraftOptions) error {
	if !stream.IsOutput(path) {
		return output.WriteFile(disk.FS{}, path, data, options)
	}
	return WriteLast(ctx, func() error {
		return stream.Write(context.Background(), path, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
	})
}

// WriteLast calls write even if ctx has ended. It then abandons the call after a moment, in case nobody reads.
func WriteLast(ctx context.Context, write func() error) error {
	late, done := parallel.Outlast(ctx, lastWriteTime, errors.New("nothing reads it"))
	defer done()
	_, err := parallel.UnlessCancelled(late, func() (struct{}, error) { return struct{}{}, write() })
	return err
}

// CheckSparesInputs refuses to write a file that is an input, or lies inside one.
func CheckSparesInputs(path string, inputs []string) error {
	for _, in := range inputs {
		if location.IsObject(in) {
			continue
		}
		if stream.IsStdin(in) {
			in = "/dev/stdin" // which the shell may have opened on a file
		}
		// If an input cannot be listed, the command reports that when it reads the input.
		if listing, err := input.ListUnfinished(disk.FS{}, []string{in}); err == nil {
			if err := output.CheckApart(path, []string{in}, listing.Files); err != nil {
				return err
			}
		}
	}
	return nil
}

// IsSamePath reports whether two paths, which need not exist, lead to one place.
func IsSamePath(a, b string) bool {
	a, errA := location.Resolve(a)
	b, errB := location.Resolve(b)
	return errA == nil && errB == nil && a == b
}
