package location

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// IsPattern reports whether a path has the characters of a pattern.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[") }

// Glob returns the paths that a pattern matches, in order of name. As in a shell, a hidden name must be asked for.
func Glob(pattern string) ([]string, error) {
	matches, err := filepath.Glob(filepath.Clean(pattern))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	return slices.DeleteFunc(matches, func(match string) bool {
		return strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
	}), nil
}

// Expand returns the paths that a pattern stands for. The names after its last wildcard need not exist, so
// /mnt/nvme*/in is a path on every one of those disks. A name that exists is not a pattern. It is an error, for which
// errors.Is finds fs.ErrNotExist, if nothing matches.
func Expand(given string) ([]string, error) {
	if IsObject(given) || !IsPattern(given) {
		return []string{given}, nil
	}
	pattern := filepath.Clean(given)
	rest := ""
	for IsPattern(pattern) && !IsPattern(filepath.Base(pattern)) {
		rest = filepath.Join(filepath.Base(pattern), rest)
		pattern = filepath.Dir(pattern)
	}
	if _, err := os.Lstat(pattern); err == nil {
		return []string{given}, nil
	}
	matches, err := Glob(pattern)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, match := range matches {
		// A directory that gives an error stays, so that a broken disk is reported and not left out.
		if info, err := os.Stat(match); rest == "" || err != nil || info.IsDir() {
			paths = append(paths, filepath.Join(match, rest))
		}
	}
	if len(paths) == 0 {
		return nil, noMatchError(pattern)
	}
	return paths, nil
}

// ExpandAll calls Expand for each of some paths.
func ExpandAll(given []string) (paths []string, _ error) {
	for _, path := range given {
		matches, err := Expand(path)
		if err != nil {
			return nil, err
		}
		paths = append(paths, matches...)
	}
	return paths, nil
}

type noMatchError string

func (e noMatchError) Error() string {
	return fmt.Sprintf("nothing matches %s; check the pattern, or mount the disks", string(e))
}

func (noMatchError) Unwrap() error { return os.ErrNotExist }
