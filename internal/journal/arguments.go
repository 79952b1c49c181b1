package journal

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// differences names the arguments that are not as they were, or is empty.
func differences(was, is []Argument) string {
	values := map[string][2]string{}
	for side, arguments := range [][]Argument{was, is} {
		for _, a := range arguments {
			both := values[a.Name]
			both[side] = fmt.Sprintf("%q", a.Value)
			values[a.Name] = both
		}
	}
	shown := func(value string) string {
		const most = 200
		if value == "" {
			return "not given"
		} else if len(value) > most {
			return strings.ToValidUTF8(value[:most], "") + "..."
		}
		return value
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if both := values[name]; both[0] != both[1] {
			parts = append(parts, fmt.Sprintf("%s was %s, and is %s", name, shown(both[0]), shown(both[1])))
		}
	}
	return strings.Join(parts, "; ")
}
