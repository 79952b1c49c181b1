package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	digits     = regexp.MustCompile(`\d+`)
	lastNumber = regexp.MustCompile(`^(.*?)(\d{1,9})(\D*)$`)
)

// Compare orders names as people do, with node2 before node10.
func Compare(a, b string) int {
	padded := func(name string) string {
		return digits.ReplaceAllStringFunc(name, func(number string) string { return fmt.Sprintf("%020s", number) })
	}
	return cmp.Or(strings.Compare(padded(a), padded(b)), strings.Compare(a, b))
}

// span is names that differ only in their last number, which rises by one from each to the next.
type span struct {
	prefix, suffix     string
	first, last, width int
}

func (s span) name(number int) string {
	return fmt.Sprintf("%s%0*d%s", s.prefix, s.width, number, s.suffix)
}

func (s span) numbers() string {
	if s.first == s.last {
		return fmt.Sprintf("%0*d", s.width, s.first)
	}
	return fmt.Sprintf("%0*d-%0*d", s.width, s.first, s.width, s.last)
}

// Fold is the reverse of Parse. It returns a short list of some names, such as node[01-20,25],other.
func Fold(names []string) string {
	var lists []string
	var spans []span // of one prefix and suffix
	flush := func() {
		var numbers []string
		for _, s := range spans {
			numbers = append(numbers, s.numbers())
		}
		if list := strings.Join(numbers, ","); strings.ContainsAny(list, ",-") {
			lists = append(lists, spans[0].prefix+"["+list+"]"+spans[0].suffix)
		} else if list != "" {
			lists = append(lists, spans[0].name(spans[0].first))
		}
		spans = nil
	}
	for _, name := range slices.Compact(slices.SortedFunc(slices.Values(names), Compare)) {
		parts := lastNumber.FindStringSubmatch(name)
		if parts == nil || strings.Contains(name, ":") { // brackets mean something else around an IPv6 address
			flush()
			lists = append(lists, name)
			continue
		}
		if len(spans) > 0 {
			if s := &spans[len(spans)-1]; s.name(s.last+1) == name {
				s.last++
				continue
			} else if s.prefix != parts[1] || s.suffix != parts[3] {
				flush()
			}
		}
		number, _ := strconv.Atoi(parts[2]) // it has few enough digits
		spans = append(spans, span{parts[1], parts[3], number, number, len(parts[2])})
	}
	flush()
	return strings.Join(lists, ",")
}
