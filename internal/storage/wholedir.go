package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const stageName = ".dsort-stage"

// FillDir fills a new or empty directory with about size bytes of files, all or none.
// write puts them in the hidden directory that it is given.
func FillDir(dir string, size int64, write func(stage string) error) (err error) {
	missing := missingDirs(dir)
	defer func() {
		for _, made := range missing {
			_ = unix.Rmdir(made) // Succeeds only if it stayed empty.
		}
	}()
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	lock, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	dir = strings.TrimSuffix(dir, "/") + "/"
	stage := dir + stageName

	switch err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return fmt.Errorf("another process is filling %s; choose another directory", dir)
	case err == nil: // So a stage that is there belongs to a process that was killed.
		if err := os.RemoveAll(stage); err != nil {
			return err
		}
	}
	if err := checkEmpty(dir); err != nil {
		return err
	}
	if err := CheckSpaceFor(dir, size); err != nil {
		return fmt.Errorf("cannot fill %s: %w", dir, err)
	}
	if err := os.Mkdir(stage, 0o777); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	if err := write(stage); err != nil {
		return err
	}
	return moveAll(stage+"/", dir)
}

// missingDirs returns dir and its ancestors as far as they do not exist, the deepest first.
func missingDirs(dir string) (missing []string) {
	for dir != "" {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
		dir, _ = filepath.Split(strings.TrimRight(dir, "/"))
	}
	return missing
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			return fmt.Errorf("%s is not empty: it holds %s; name a new or empty directory", dir, entry.Name())
		}
	}
	return err
}

func moveAll(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		if err := os.Rename(from+entry.Name(), to+entry.Name()); err != nil {
			for _, moved := range entries[:i] {
				err = errors.Join(err, os.Remove(to+moved.Name()))
			}
			return err
		}
	}
	return nil
}
