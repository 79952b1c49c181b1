package wholefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const stageName = ".dsort-stage"

// FillDir fills a new or empty directory with about size bytes of files, all or none.
// write puts them in the hidden directory that it is given.
func FillDir(dir string, size int64, write func(stage string) error) (err error) {
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	} else if err == nil {
		defer func() { _ = unix.Rmdir(dir) }() // Succeeds only if it stayed empty.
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
	if err := CheckSpace(dir, size); err != nil {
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
