package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dsort/dsort/internal/cli"
)

// fileOption matches what gensort and valsort take after a file's name. None of it changes the data.
var fileOption = regexp.MustCompile(`(?i)^(buf|buffered|dir|direct|(tr|trans|transfer)[=:]\d+[kmg]?|(co|count)[=:]\d+)$`)

// dropFileOptions turns FILE,opts into FILE. A name that exists is taken as it is.
func dropFileOptions(arg string) (string, error) {
	if _, err := os.Lstat(arg); err == nil {
		return arg, nil
	}
	dir, base := filepath.Split(arg)
	fields := strings.Split(base, ",")
	for _, option := range fields[1:] {
		if !fileOption.MatchString(option) {
			return "", cli.Usagef("%q after the comma in %s is not a file option; they are buf, dir, trans=N and count=N", option, arg)
		}
	}
	return dir + fields[0], nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isSpecialFile reports whether path is a FIFO, a device or the like.
func isSpecialFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type()&^fs.ModeDir != 0
}

func namesStdin(path string) bool  { return path == "-" || path == "/dev/stdin" || path == "<stdin>" }
func namesStdout(path string) bool { return path == "-" || path == "/dev/stdout" || path == "<stdout>" }

// isInputStream reports whether path can be read only once, from start to end.
func isInputStream(path string) bool { return namesStdin(path) || isSpecialFile(path) }

// isOutputStream reports whether path must be written in place. A descriptor is, even if it is a
// regular file's: whoever opened it would not see a replacement.
func isOutputStream(path string) bool {
	return namesStdout(path) || path == "/dev/stderr" || isSpecialFile(path) ||
		strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

func readInputStream(path string, read func(io.Reader) error) error {
	if namesStdin(path) {
		return read(os.Stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(read(f), f.Close())
}

func writeOutputStream(path string, write func(io.Writer) error) (err error) {
	f := os.Stdout
	if !namesStdout(path) {
		if f, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return err
		}
	}
	return errors.Join(write(f), f.Close())
}

// unlessCancelled abandons work when ctx ends, since nothing interrupts a wait on a pipe or a terminal.
// The work must leave nothing to clean up.
func unlessCancelled[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}
