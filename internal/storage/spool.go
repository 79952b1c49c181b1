package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/dsort/dsort/internal/record"
)

// ListInputsWithStreams is List, after copying each stream among the paths into a file in dir.
func ListInputsWithStreams(ctx context.Context, paths []string, dir string, layout record.Layout) (Listing, error) {
	if i := slices.IndexFunc(paths, IsStdin); i >= 0 && slices.ContainsFunc(paths[i+1:], IsStdin) {
		return Listing{}, errors.New("stdin is named twice among the inputs")
	}
	paths = slices.Clone(paths)
	for i, path := range paths {
		if IsStreamInput(path) {
			paths[i] = filepath.Join(dir, "stream-"+strconv.Itoa(i))
			if err := spool(ctx, path, paths[i], layout); err != nil {
				return Listing{}, err
			}
		}
	}
	return ListInputs(paths)
}

func spool(ctx context.Context, from, to string, layout record.Layout) (err error) {
	f, err := os.Create(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := UnlessCancelled(ctx, func() (size int64, err error) {
		err = ReadStream(from, func(r io.Reader) (err error) {
			// A plain reader keeps the kernel from holding the file while it waits for the pipe.
			size, err = io.CopyBuffer(struct{ io.Writer }{f}, struct{ io.Reader }{r}, make([]byte, 1<<20))
			return err
		})
		return size, err
	})
	if IsStdin(from) {
		from = "stdin"
	}
	if err != nil {
		return fmt.Errorf("cannot keep a copy of %s: %w", from, err)
	}
	head := make([]byte, min(size, HeadSize))
	if _, err := f.ReadAt(head, 0); err != nil {
		return err
	}
	return CheckRecords(from, size, head, layout)
}
