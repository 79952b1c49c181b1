package resultfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// Version returns this program's version and, if the build recorded it, its commit.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return versionOf(info)
}

func versionOf(info *debug.BuildInfo) string {
	version := cmp.Or(strings.Trim(info.Main.Version, "()"), "devel")
	for _, setting := range info.Settings {
		// A pseudo-version already ends in the commit.
		if commit := fmt.Sprintf("%.12s", setting.Value); setting.Key == "vcs.revision" && !strings.Contains(version, commit) {
			version += " " + commit
		}
	}
	return version
}

// New returns a file of this program's schema and version.
func New(trials ...Trial) File {
	return File{Schema: Schema, Version: Version(), Trials: trials}
}

// IsStdout reports whether Write sends path to stdout, which should then carry nothing else.
func IsStdout(path string) bool {
	return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1"
}

// Write writes f to path, or to stdout if path is "-". A regular file appears whole or not at all.
func Write(path string, stdout io.Writer, f File) error {
	if err := write(path, stdout, f); err != nil {
		return fmt.Errorf("cannot write the result file %s: %w", path, cause(err))
	}
	return nil
}

func write(path string, stdout io.Writer, f File) error {
	f.Trials = append([]Trial{}, f.Trials...)
	for i := range f.Trials {
		t := &f.Trials[i]
		t.Phases, t.Workers = append([]Phase{}, t.Phases...), append([]Worker{}, t.Workers...)
	}
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if IsStdout(path) {
		_, err := stdout.Write(data)
		return err
	}
	path, stream, err := resolve(path)
	switch {
	case err != nil:
		return err
	case !stream:
		return renameio.WriteFile(path, data, 0o666, renameio.WithTempDir(filepath.Dir(path)))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Close())
}

// CheckWritable returns the error that Write would meet at path, and changes nothing there.
func CheckWritable(path string) error {
	if err := checkWritable(path); err != nil {
		return fmt.Errorf("cannot write the result file %s: %w", path, cause(err))
	}
	return nil
}

func checkWritable(path string) error {
	if IsStdout(path) {
		return nil
	}
	path, stream, err := resolve(path)
	switch {
	case err != nil:
		return err
	case stream:
		// Opening and closing a FIFO would end its reader.
		return unix.Access(path, unix.W_OK)
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	return pending.Cleanup()
}

// resolve follows links to the file that path means. A stream is something that must be written
// in place: a device, a FIFO or a descriptor that the shell opened.
func resolve(path string) (target string, stream bool, err error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return "", false, errors.New("its name is empty")
	case err == nil && info.IsDir(), strings.HasSuffix(path, "/"):
		return "", false, errors.New("it is a directory; name a file")
	case errors.Is(err, fs.ErrNotExist):
		return path, false, nil
	case err != nil:
		return "", false, err
	case !info.Mode().IsRegular(), path == "/dev/stderr",
		slices.Contains([]string{"/dev/fd", "/proc/self/fd"}, filepath.Dir(path)):
		return path, true, nil
	}
	target, err = filepath.EvalSymlinks(path)
	return target, false, err
}

// cause drops the path from err, as it is the caller's own or a temporary one.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
