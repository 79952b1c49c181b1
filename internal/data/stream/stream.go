// Package stream opens what can be read or written only once, such as a pipe or the standard streams.
package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/parallel"
)

// IsSpecialFile reports whether path is a FIFO, a device or the like.
func IsSpecialFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type()&^fs.ModeDir != 0
}

// IsStdin reports whether path names the standard input.
func IsStdin(path string) bool { return path == "-" || path == "/dev/stdin" || path == "<stdin>" }

// IsStdout reports whether path names the standard output.
func IsStdout(path string) bool { return path == "-" || path == "/dev/stdout" || path == "<stdout>" }

// IsInput reports whether path can be read only once.
func IsInput(path string) bool { return IsStdin(path) || IsSpecialFile(path) }

// IsOutput reports whether path must be written in place. That includes a descriptor of a regular file, since
// whoever opened the descriptor would not see a replacement.
func IsOutput(path string) bool {
	return IsStdout(path) || path == "/dev/stderr" || IsSpecialFile(path) ||
		strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

// Path returns a name by which the system knows an output stream.
func Path(path string) string {
	if IsStdout(path) {
		return "/dev/stdout"
	}
	return path
}

// CheckOpen refuses /dev/stdin or /dev/stdout, or another name of one, if the process was started with it closed.
// Go's runtime hides that, by opening /dev/null in its place for both reading and writing. A shell that redirects to
// /dev/null opens it for only one of them.
func CheckOpen(path string) error {
	var fd int
	var stream, advice string
	switch path {
	case "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0":
		stream = "input"
		advice = "for no input, write </dev/null"
	case "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1":
		fd = 1
		stream = "output"
		advice = "to discard the output, write >/dev/null"
	default:
		return nil
	}
	var opened, null unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if errors.Join(err, unix.Fstat(fd, &opened), unix.Stat(os.DevNull, &null)) == nil &&
		flags&unix.O_ACCMODE == unix.O_RDWR && opened.Mode&unix.S_IFMT == unix.S_IFCHR && opened.Rdev == null.Rdev {
		return fmt.Errorf("standard %s is closed, or is /dev/null opened for both reading and writing; %s",
			stream, advice)
	}
	return nil
}

// Read opens an input stream, calls read, and closes the stream.
func Read(path string, read func(io.Reader) error) error {
	if IsStdin(path) {
		path = "/dev/stdin"
	}
	if err := CheckOpen(path); err != nil {
		return err
	}
	if IsStdin(path) {
		return read(os.Stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(read(f), f.Close())
}

// Write opens an output stream, calls write, and closes the stream. The wait for a FIFO's reader ends with ctx.
func Write(ctx context.Context, path string, write func(io.Writer) error) (err error) {
	if err := CheckOpen(Path(path)); err != nil {
		return err
	}
	f := os.Stdout
	if !IsStdout(path) {
		open := func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0) }
		if f, err = parallel.UnlessCancelled(ctx, open); err != nil {
			return err
		}
	}
	return errors.Join(write(f), f.Close())
}
