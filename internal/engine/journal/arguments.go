package journal

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/location"
)

// Locate returns where a path leads, in a form that does not depend on its spelling or on the working directory.
func Locate(given string) (Path, error) {
	path := Path{Given: []byte(given), Place: []byte(filepath.Clean(given))}
	if location.IsObject(given) {
		return path, nil
	}
	place, err := location.Resolve(given)
	path.Place = []byte(place)
	return path, err
}

// means reports whether a path names what an earlier one did. The same absolute path always does, since a master
// may have moved to a host with other links.
func (p Path) means(earlier Path) bool {
	if bytes.Equal(p.Place, earlier.Place) || bytes.Equal(p.Given, earlier.Given) && filepath.IsAbs(string(p.Given)) {
		return true
	}
	// The earlier place may have become a link, if its files were moved or were yet to be made.
	now, err := location.Resolve(string(earlier.Place))
	return err == nil && now == string(p.Place)
}

func (p Path) String() string {
	if location.IsObject(string(p.Given)) {
		return fmt.Sprintf("%q", p.Given)
	}
	return fmt.Sprintf("%q", p.Place)
}

// differences names the arguments that are not as they were, or is empty.
func differences(was, is []Argument, mayChange []string) string {
	pairs := map[string][2]*Argument{}
	for side, arguments := range [][]Argument{was, is} {
		for _, a := range arguments {
			pair := pairs[a.Name]
			pair[side] = &a
			pairs[a.Name] = pair
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if change := difference(pairs[name][0], pairs[name][1]); change != "" && !slices.Contains(mayChange, name) {
			parts = append(parts, name+" "+change)
		}
	}
	return strings.Join(parts, "; ")
}

// difference says how one argument has changed, or is empty. An argument that was not given is nil.
func difference(was, is *Argument) string {
	if was != nil && is != nil {
		if len(was.Paths) > 0 && len(is.Paths) > 0 {
			return pathDifference(was.Paths, is.Paths)
		} else if bytes.Equal(was.Value, is.Value) {
			return ""
		}
	}
	return fmt.Sprintf("was %s, and is %s", shown(was), shown(is))
}

// pathDifference names the first path that differs, or is empty.
func pathDifference(was, is []Path) string {
	for i := range max(len(was), len(is)) {
		switch {
		case i == len(is):
			return fmt.Sprintf("%s is not given", was[i])
		case i == len(was):
			return fmt.Sprintf("%s is new", is[i])
		case !is[i].means(was[i]):
			return fmt.Sprintf("was %s, and is %s", was[i], is[i])
		}
	}
	return ""
}

func shown(a *Argument) string {
	const most = 200
	if a == nil {
		return "not given"
	}
	value := fmt.Sprintf("%q", a.Value)
	if len(value) > most {
		return strings.ToValidUTF8(value[:most], "") + "..."
	}
	return value
}
