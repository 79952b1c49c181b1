package scratch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// NewDirs are directories that did not exist before a job, and that it removes again if it leaves nothing in them.
type NewDirs []string

// IsMissing reports whether nothing has a name, not even a link that leads nowhere.
func IsMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Missing returns those of dir and its ancestors that do not exist. It does not clean the path, which would be wrong
// for ".." after a link.
func Missing(dir string) (missing NewDirs) {
	for dir != "" && IsMissing(dir) {
		missing = append(missing, dir)
		parent, _ := filepath.Split(strings.TrimRight(dir, "/"))
		dir = strings.TrimRight(parent, "/")
	}
	return missing
}

// RemoveEmpty removes the directories, the deepest first, except those in which someone has put something.
func (dirs NewDirs) RemoveEmpty() {
	slices.SortFunc(dirs, func(a, b string) int { return len(b) - len(a) })
	for _, dir := range dirs {
		_ = unix.Rmdir(dir) // refused unless the directory is empty
	}
}
