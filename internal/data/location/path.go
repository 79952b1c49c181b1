package location

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// urlStart also matches a single slash, which is what is left of a URL that a program has cleaned as a path.
var urlStart = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*):/+`)

// CheckScheme refuses a URL that is not an object's. The file system would take its scheme for a directory's name.
func CheckScheme(path string) error {
	start := urlStart.FindString(path)
	if start == "" || IsObject(path) {
		return nil
	}
	return fmt.Errorf("%s: %s is not supported; give a local path or s3://BUCKET/KEY, or write ./%s for a local "+
		"directory of that name", path, start, strings.TrimRight(start, "/"))
}

// CheckOutputPath refuses what CheckScheme does, and an object's key that has an empty, "." or ".." segment. Some
// servers normalise such a key, and so would write to another object than the one that was checked.
func CheckOutputPath(output string) error {
	if !IsObject(output) {
		return CheckScheme(output)
	}
	if name := ObjectAt(output); name.Bucket != "" && Normalised(name) != name.AsDirectory() {
		return fmt.Errorf("output %s has //, . or .. in its key, which some servers take for another key; "+
			"write it without them", output)
	}
	return nil
}

// Normalised returns the prefix that a name stands for on a server that cleans keys as paths.
func Normalised(name Object) Object {
	bucket, key, _ := strings.Cut(path.Clean("/" + name.Bucket + "/" + name.Key)[1:], "/")
	return Object{Bucket: bucket, Key: key}.AsDirectory()
}

// CheckLocal refuses a path that is not a file system's.
func CheckLocal(path string) error {
	if IsObject(path) {
		return fmt.Errorf("%s cannot be in a store: only a job's input and its shared output can; give a local path",
			path)
	}
	return CheckScheme(path)
}

// Join returns the path of a name in a directory.
func Join(dir, name string) string {
	if IsObject(dir) {
		return strings.TrimSuffix(dir, "/") + "/" + name
	}
	return filepath.Join(dir, name)
}

// IsRelative reports whether a path depends on the working directory.
func IsRelative(path string) bool { return !IsObject(path) && !filepath.IsAbs(path) }

// Split splits a path into the part that exists, made absolute and free of links, and the rest.
func Split(path string) (existing, missing string, err error) {
	if err := CheckLocal(path); err != nil {
		return "", "", err
	}
	if !filepath.IsAbs(path) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", "", err
		}
		path = cwd + string(filepath.Separator) + path
	}
	for {
		existing, err = filepath.EvalSymlinks(path)
		if err == nil {
			return existing, missing, nil
		}
		if !os.IsNotExist(err) {
			return "", missing, fmt.Errorf("cannot use %s: %w", path, err)
		}
		dir, name := filepath.Split(path)
		path = cmp.Or(dir[:len(dir)-1], "/")
		missing = filepath.Join(name, missing)
	}
}

// Resolve returns a path that need not exist in its absolute form, free of links.
func Resolve(path string) (string, error) {
	existing, missing, err := Split(path)
	return filepath.Join(existing, missing), err
}
