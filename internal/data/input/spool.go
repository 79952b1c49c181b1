package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/parallel"
)

// SpoolStreams copies each stream among the paths into a file in dir, and returns the paths with those files instead.
func SpoolStreams(ctx context.Context, paths []string, dir string, want Records) ([]string, error) {
	if i := slices.IndexFunc(paths, stream.IsStdin); i >= 0 && slices.ContainsFunc(paths[i+1:], stream.IsStdin) {
		return nil, errors.New("stdin is named twice among the inputs")
	}
	paths = slices.Clone(paths)
	for i, path := range paths {
		if !stream.IsInput(path) {
			continue
		}
		read := func(use func(io.Reader) error) error { return stream.Read(path, use) }
		name := path
		if stream.IsStdin(path) {
			name = "stdin"
		}
		paths[i] = filepath.Join(dir, fmt.Sprintf("copy-%d-of-%.100s", i, filepath.Base(name)))
		if err := spool(ctx, name, read, paths[i], want); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// SpoolReader copies what r gives into a file in dir, and returns its path.
func SpoolReader(ctx context.Context, r io.Reader, dir string, want Records) (string, error) {
	path := filepath.Join(dir, "stream")
	return path, spool(ctx, "the input", func(use func(io.Reader) error) error { return use(r) }, path, want)
}

// opener opens a stream, calls use, and closes the stream.
type opener func(use func(io.Reader) error) error

func spool(ctx context.Context, from string, read opener, to string, want Records) (err error) {
	f, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, disk.PrivateFile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := parallel.UnlessCancelled(ctx, func() (size int64, err error) {
		err = read(func(r io.Reader) (err error) {
			// The wrappers prevent a splice, in which the kernel would lock the file while it waits for the pipe.
			size, err = io.CopyBuffer(struct{ io.Writer }{f}, struct{ io.Reader }{r}, make([]byte, 1<<20))
			return err
		})
		return size, err
	})
	if err != nil {
		return fmt.Errorf("cannot keep a copy of %s: %w", from, err)
	}
	found, err := want.inspect(spooled{f}, size, make([]byte, HeadSize))
	if err != nil {
		return err
	}
	return want.refusal(from, size, found)
}

// spooled is the Reader of a stream's copy.
type spooled struct{ *os.File }

func (s spooled) ReadAt(p []byte, offset int64) error {
	_, err := s.File.ReadAt(p, offset)
	return err
}
