package sidefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/stream"
)

// Format is a kind of file that commands write again and again under one name.
type Format struct {
	// Name completes "the file is not ...".
	Name string
	// Is reports whether the content of a file, which is not empty, has this format.
	Is func(content *io.SectionReader) (bool, error)
}

// CheckReplace refuses, before any work, to write over a file or an object of another kind, unless the command line
// has --force. A command with no such flag replaces anything, as gensort and valsort do.
func (f Format) CheckReplace(ctx context.Context, flags *pflag.FlagSet, path string) error {
	if err := stream.CheckOpen(stream.Path(path)); err != nil {
		return err
	}
	if force := flags.Lookup("force"); force == nil || force.Value.String() == "true" {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.Mode().Type() == fs.ModeDevice:
		return fmt.Errorf("%s is a block device; name a file, or use --force to write over it", path)
	case stream.IsOutput(path):
		return nil
	case !location.IsObject(path) && (err != nil || info.IsDir()):
		return nil // there is nothing to lose, and the writer says what is wrong with the path
	}
	replaceable := true
	err = input.ReadExisting(disk.FS{}.Until(ctx), path, func(content *io.SectionReader) (err error) {
		if content.Size() > 0 {
			replaceable, err = f.Is(content)
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot tell whether %s is %s: %w; choose another name, or use --force to replace it",
			path, f.Name, err)
	case !replaceable:
		return fmt.Errorf("%s exists, and is not %s; choose another name, or use --force to replace it", path, f.Name)
	}
	return nil
}
