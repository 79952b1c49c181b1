package storage

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/dsort/dsort/internal/objects"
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

// CheckOutputPath is CheckScheme, and also refuses an object's key that has an empty, "." or ".." segment. Some servers
// normalise such a key, and so would write to another object than the one that was checked.
func CheckOutputPath(output string) error {
	if !IsObject(output) {
		return CheckScheme(output)
	}
	if name := objects.At(output); name.Bucket != "" && normalised(name) != name.AsDirectory() {
		return fmt.Errorf("output %s has //, . or .. in its key, which some servers take for another key; "+
			"write it without them", output)
	}
	return nil
}

// normalised returns the prefix that a name stands for on a server that cleans keys as paths.
func normalised(name objects.Name) objects.Name {
	bucket, key, _ := strings.Cut(path.Clean("/" + name.Bucket + "/" + name.Key)[1:], "/")
	return objects.Name{Bucket: bucket, Key: key}.AsDirectory()
}

// checkLocal refuses a path that is not a file system's.
func checkLocal(path string) error {
	if IsObject(path) {
		return &NotInStoreError{path}
	}
	return CheckScheme(path)
}
