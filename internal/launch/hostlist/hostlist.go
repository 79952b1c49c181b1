// Package hostlist converts between the names of hosts and lists such as node[01-40].
package hostlist

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxHosts is the most hosts that a list may name.
	MaxHosts = 10_000

	maxHostsFile = 4 << 20
	maxNameBytes = 512
)

var (
	errTooMany = fmt.Errorf("over %d hosts, which is the limit", MaxHosts)

	// A pattern runs to the next comma, space or quotation mark outside brackets.
	patterns = regexp.MustCompile(`(?:\[[^\]]*\]|[^,"\pZ\s])+`)
	// Names reach the shell through a ProxyCommand's %h and %r, where they cannot be quoted.
	validName = regexp.MustCompile(`^(?:[\pL\pN_][\pL\pN_.@+-]*@)?[\pL\pN_:][\pL\pN_.:%+-]*$`)
	// The C library takes such a name for an IPv4 address, in which a number may also be octal or hexadecimal.
	numericName  = regexp.MustCompile(`^(?i)(?:(?:\d+|0x[\da-f]*)(?:\.|$))+$`)
	leadingZeros = regexp.MustCompile(`\b0+(\d)`)
)

// Parse expands lists such as node[01-40],user@other. An item @FILE stands for the lists on
// that file's lines, where # starts a comment. A host that is named twice counts once.
func Parse(lists ...string) ([]string, error) {
	set := hostSet{seen: map[string]bool{}}
	for _, list := range lists {
		if err := set.addArgument(list); err != nil {
			return nil, err
		}
	}
	return set.names, nil
}

type hostSet struct {
	names []string
	seen  map[string]bool
	// added counts repeated names too, to bound the work.
	added int
}

func (s *hostSet) addArgument(list string) error {
	before := s.added
	// All that follows the @ is the file's name, so that the name may hold commas and spaces.
	inline, path, hasFile := strings.Cut(","+strings.TrimSpace(list), ",@")
	err := s.addList(inline)
	if err == nil && hasFile {
		err = s.addFile(path)
	}
	if err == nil && s.added == before {
		return fmt.Errorf("%q names no host; write it like node[01-40],other or @FILE", list)
	}
	return err
}

func (s *hostSet) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the hosts file: %w", err)
	}
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxHostsFile+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("cannot read the hosts file: %w", err)
	}
	if len(text) > maxHostsFile {
		return fmt.Errorf("%s is no hosts file: it is over %d MiB", path, maxHostsFile>>20)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		list, _, _ := strings.Cut(line, "#")
		if err := s.addList(list); err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return nil
}

func (s *hostSet) addList(list string) error {
	for _, pattern := range patterns.FindAllString(list, -1) {
		if err := s.expand("", pattern); errors.Is(err, errTooMany) {
			return err
		} else if err != nil {
			return fmt.Errorf("host %.80q: %w", pattern, err)
		}
	}
	return nil
}

// expand adds every name that is prefix and then an expansion of pattern.
func (s *hostSet) expand(prefix, pattern string) error {
	head, rest, opened := strings.Cut(pattern, "[")
	ranges, tail, closed := strings.Cut(rest, "]")
	prefix += head
	if len(prefix) > maxNameBytes {
		return fmt.Errorf("the name is over %d bytes long", maxNameBytes)
	}
	if !opened {
		return s.add(prefix)
	}
	if !closed {
		return errors.New("its [ has no ]")
	}
	if addr, err := netip.ParseAddr(ranges); err == nil && addr.Is6() && tail == "" {
		return s.add(prefix + ranges)
	}
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, width, err := parseSpan(span)
		if err != nil {
			return err
		}
		for n := first; n <= last; n++ {
			if err := s.expand(fmt.Sprintf("%s%0*d", prefix, width, n), tail); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseSpan reads 7 or 01-40. Numbers are padded with zeros to the width of the first.
func parseSpan(span string) (first, last uint64, width int, err error) {
	from, to, isRange := strings.Cut(span, "-")
	from = strings.TrimSpace(from)
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 32)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
	if firstErr != nil || lastErr != nil || first > last {
		return 0, 0, 0, fmt.Errorf("%.40q is not a number or a rising range; write it like [01-40,45]", span)
	}
	return first, last, len(from), nil
}

func (s *hostSet) add(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	at := strings.LastIndex(name, "@") + 1
	host, err := PlainHost(name[at:])
	if err != nil {
		return err
	}
	name = name[:at] + host
	// Host names ignore letter case; user names do not.
	if key := name[:at] + strings.ToLower(name[at:]); !s.seen[key] {
		s.seen[key] = true
		s.names = append(s.names, name)
	}
	// Some schedulers list a host once for each of its cores.
	s.added++
	if len(s.names) > MaxHosts || s.added > 100*MaxHosts {
		return errTooMany
	}
	return nil
}

// CheckName refuses a name that ssh or a shell could take for anything but a host.
func CheckName(name string) error {
	hostname := name[strings.LastIndex(name, "@")+1:]
	switch {
	case !validName.MatchString(name):
		return errors.New("write HOST or USER@HOST in letters, digits, dots and inner dashes")
	case strings.Count(hostname, ":") == 1:
		return errors.New("it takes no port or count; a port belongs in ~/.ssh/config")
	case strings.Trim(hostname, "0123456789") == "":
		return errors.New("a bare number is no host; --workers sets the number of workers")
	}
	return nil
}

// PlainHost spells a host so that every resolver reads it as a person does. The C library would read 10.0.0.010 as
// 10.0.0.8, so leading zeros go. It would read 10.1.2 as 10.1.0.2, so such an address is refused.
func PlainHost(host string) (string, error) {
	if !numericName.MatchString(host) {
		return host, nil
	}
	address, err := netip.ParseAddr(leadingZeros.ReplaceAllString(host, "$1"))
	if err != nil {
		return "", fmt.Errorf("%s is not an IPv4 address; write four decimal numbers up to 255, like 10.0.0.8", host)
	}
	return address.String(), nil
}
