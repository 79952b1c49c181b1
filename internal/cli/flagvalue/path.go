package flagvalue

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/location"
)

// PathValue is the value of a flag that names files, directories or objects. The type alone makes a flag a path: its
// ~ is expanded, its URL is checked, and a resumed job compares where it leads.
type PathValue struct {
	store   func(path string)
	repeats bool
	local   bool
	given   []string
}

// Path returns a flag value that stores a path.
func Path(target *string) *PathValue { return &PathValue{store: func(path string) { *target = path }} }

// Paths returns the value of a flag that may be repeated, and adds a path to *target each time.
func Paths(target *[]string) *PathValue {
	return EachPath(func(path string) { *target = append(*target, path) })
}

// EachPath returns the value of a flag that may be repeated, and calls store each time.
func EachPath(store func(path string)) *PathValue { return &PathValue{store: store, repeats: true} }

// Local makes the flag refuse a path in an object store.
func (p *PathValue) Local() *PathValue {
	p.local = true
	return p
}

func (p *PathValue) Set(text string) error {
	if p.local && location.IsObject(text) {
		return errors.New("that must be a local path")
	}
	path, err := ParsePath(text)
	if err != nil {
		return err
	}
	p.given = append(p.given, path)
	p.store(path)
	return nil
}

func (p *PathValue) String() string { return strings.Join(p.given, ",") }

// Type has "Array" in it for a flag that repeats, since shell completion then offers the flag again.
func (p *PathValue) Type() string {
	if p.repeats {
		return "pathArray"
	}
	return "path"
}

// GivenPaths returns the paths that the command line has given to a flag, and whether the flag takes paths at all.
func GivenPaths(v pflag.Value) (paths []string, isPath bool) {
	switch v := v.(type) {
	case *PathValue:
		return v.given, true
	case intercepted:
		return GivenPaths(v.Value)
	}
	return nil, false
}

// ParsePath expands a path's ~, or warns on stderr if it cannot. It refuses a URL of an unknown scheme.
func ParsePath(text string) (string, error) {
	path, err := expandHome(text)
	if err != nil {
		fmt.Fprintf(os.Stderr, "warning: %s is taken as it is, since %v\n", text, err)
	}
	return path, location.CheckScheme(text)
}

// expandHome expands ~ and ~user/, which a shell leaves alone after an = sign or in quotes.
// With an error it returns path as it is.
func expandHome(path string) (string, error) {
	first, _, hasSlash := strings.Cut(path, "/")
	name, ok := strings.CutPrefix(first, "~")
	if !ok || name != "" && !hasSlash { // ~backup is a file, even where backup is a user
		return path, nil
	}
	home, err := os.UserHomeDir()
	if name != "" {
		account, lookupErr := user.Lookup(name)
		if lookupErr != nil {
			return path, nil
		}
		home = account.HomeDir
		err = nil
	}
	if _, statErr := os.Lstat(first); statErr == nil {
		err = fmt.Errorf("./%s exists; for the home directory, write %s", first, cmp.Or(home, "its path"))
	}
	if err != nil {
		return path, err
	}
	return home + path[len(first):], nil
}
