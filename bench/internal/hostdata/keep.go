package hostdata

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dsort/dsort/internal/launch/call"
)

// KeepRequest asks to save files from the clean-up at the end of a benchmark.
type KeepRequest struct {
	call.Claim
	// Places maps a directory in the scratch to one beside the scratch.
	Places map[string]string
}

// keepFiles moves files out of the scratch, to directories that all the agents of a host fill together.
func keepFiles(_ context.Context, k KeepRequest) (call.None, error) {
	for i, scratch := range k.Scratch {
		for from, to := range k.Places {
			if err := moveFiles(filepath.Join(scratch, from), filepath.Join(k.Paths[i], to)); err != nil {
				return call.None{}, err
			}
		}
	}
	return call.None{}, nil
}

// moveFiles moves the regular files of a directory, if there is one.
func moveFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = errors.Join(err, os.MkdirAll(to, 0o777))
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			err = os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}
