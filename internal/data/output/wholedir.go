package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/scratch"
)

// fillDir keeps the files in a hidden directory until all are written.
func (fileForm) fillDir(_ disk.FS, dir string, size int64, _ Naming, write func(Stage) error) (err error) {
	claim, err := scratch.ClaimShared([]string{dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, claim.Release(err == nil)) }()
	dir = strings.TrimSuffix(dir, "/") + "/"
	stage := claim.Scratch[0]
	// If two processes start at once, the one that looks later sees the other's staging directory.
	if err := checkEmpty(dir, filepath.Base(stage)); err != nil {
		return err
	}
	if err := disk.CheckSpaceFor(dir, size); err != nil {
		return fmt.Errorf("cannot fill %s: %w", dir, err)
	}
	if err := write(Stage{Path: stage}); err != nil {
		return err
	}
	return moveAll(stage+"/", dir)
}

func checkEmpty(dir, ownStage string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ownStage || name == "lost+found":
		case scratch.NamePattern.MatchString(name):
			return fmt.Errorf("another process is filling %s; choose another directory, or remove %s if none is",
				dir, name)
		default:
			return fmt.Errorf("%s is not empty: it holds %s; name a new or empty directory", dir, name)
		}
	}
	return err
}

func moveAll(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == scratch.LockName })
	for i, entry := range entries {
		if err := disk.RenameNew(from+entry.Name(), to+entry.Name()); err != nil {
			err = fmt.Errorf("cannot write %s: %w", to+entry.Name(), err)
			for _, moved := range entries[:i] {
				err = errors.Join(err, os.Remove(to+moved.Name()))
			}
			return err
		}
	}
	return nil
}
