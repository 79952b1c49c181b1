package bench

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Sorter is a program to time. Sorter{Name: "dsort"} is dsort itself.
type Sorter struct {
	// Name has at most 40 letters, digits, dots, underscores, pluses and hyphens, and starts with a letter or a digit.
	// By default it is that of the command's program.
	Name string
	// Command is run by sh on this host. Its environment has DSORT_INPUT and DSORT_OUTPUT, which are directories on
	// every host or prefixes in a store, and DSORT_HOSTS. It must leave the sorted records in files whose names are in
	// key order across all hosts.
	Command string
}

var (
	sorterName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]{0,39}$`)
	assignment = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*=`)
)

// ParseSorter reads a value of --sorter: "dsort", COMMAND or NAME=COMMAND. A word in capitals before the equals sign is
// not a name but a variable of the command, as in "LC_ALL=C sort".
func ParseSorter(text string) Sorter {
	name, command, hasSign := strings.Cut(text, "=")
	switch {
	case strings.TrimSpace(text) == resultfile.Dsort:
		return Sorter{Name: resultfile.Dsort}
	case hasSign && sorterName.MatchString(name) && !assignment.MatchString(text):
		return Sorter{name, command}
	}
	return Sorter{Command: text}
}

func (s Sorter) isDsort() bool { return s.Command == "" }

// programWords returns the words of the command that set no variable.
func (s Sorter) programWords() []string {
	return slices.DeleteFunc(strings.Fields(s.Command), assignment.MatchString)
}

// programName returns the name of the first program in the command, if that can be a sorter's name.
func (s Sorter) programName() string {
	words := s.programWords()
	if len(words) == 0 || !sorterName.MatchString(path.Base(words[0])) {
		return "sorter"
	}
	return path.Base(words[0])
}

// named gives each sorter without a name one that no other has. Only dsort itself is called dsort.
func named(sorters []Sorter) []Sorter {
	sorters = slices.Clone(sorters)
	taken := map[string]bool{resultfile.Dsort: true}
	for _, s := range sorters {
		taken[s.Name] = true
	}
	for i, s := range sorters {
		if s.Name != "" {
			continue
		}
		name := s.programName()
		for n := 2; taken[name]; n++ {
			name = fmt.Sprint(s.programName(), "-", n)
		}
		taken[name] = true
		sorters[i].Name = name
	}
	return sorters
}

func (o *Options) hasOtherSorter() bool {
	return slices.ContainsFunc(o.Sweep.Sorter, func(s Sorter) bool { return !s.isDsort() })
}

func (o *Options) checkSorters() error {
	seen := map[string]bool{}
	for _, s := range o.Sweep.Sorter {
		switch command := strings.TrimSpace(s.Command); {
		case s.Name == resultfile.Dsort && !s.isDsort():
			return errors.New("the name dsort is for dsort itself; give the --sorter another")
		case command == resultfile.Dsort:
			return errors.New("dsort itself takes no other name; write --sorter dsort")
		case command == "" && s.Name != resultfile.Dsort:
			return errors.New("--sorter has no command; write COMMAND, NAME=COMMAND or dsort")
		case command != "" && len(s.programWords()) == 0:
			return fmt.Errorf("--sorter %s only sets a variable; a name needs a small letter, as in gnu=COMMAND",
				command)
		case s.Name != "" && !sorterName.MatchString(s.Name):
			return fmt.Errorf("%q cannot name a sorter; use at most 40 letters, digits and any of . _ + -", s.Name)
		case seen[s.Name]:
			return fmt.Errorf("--sorter names %s twice; give each a name of its own", s.Name)
		}
		seen[s.Name] = s.Name != ""
	}
	if o.hasOtherSorter() && len(o.Inputs) > 1 && slices.ContainsFunc(o.Inputs, location.IsObject) {
		return errors.New("--sorter gets one prefix as its input; give a single --input")
	}
	return nil
}

// sorterName returns the name of the configuration's sorter, which is dsort's if none was given.
func (c configuration) sorterName() string { return cmp.Or(c.sorter.Name, resultfile.Dsort) }
