package mrjob

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"slices"
)

// Flags carries a job's own flags from its master to its workers. A worker repeats the master's calls of Set, since not
// every flag.Value can be read back. A nil *Flags is a job with no flags, for Has, settle and adopt.
type Flags struct {
	set      *flag.FlagSet
	settings []setting
	// settled says that this process has the settings' values. The job's code may be reading them from then on.
	settled bool
}

// setting is a value for a flag. It is bytes, because JSON would spoil text that is not UTF-8.
type setting struct {
	Name  string
	Value []byte
	// Default says that the command line did not give it. It may still depend on the host, or on the time.
	Default bool `json:",omitempty"`
}

func (s setting) equal(other setting) bool {
	return s.Name == other.Name && bytes.Equal(s.Value, other.Value)
}

// NewFlags returns the carrier of a set's flags.
func NewFlags(set *flag.FlagSet) *Flags { return &Flags{set: set} }

// All returns the flags in order of their names.
func (f *Flags) All() (all []*flag.Flag) {
	f.set.VisitAll(func(one *flag.Flag) { all = append(all, one) })
	return all
}

// Set sets a flag on the master.
func (f *Flags) Set(name, value string) error {
	f.settings = append(f.settings, setting{Name: name, Value: []byte(value)})
	return f.set.Set(name, value)
}

// settle fixes the flags' values, and returns them for the master to send to its workers.
func (f *Flags) settle() []setting {
	if f == nil {
		return nil
	}
	for _, one := range f.All() {
		// The standard types are Getters, and Set takes what their String gives.
		_, readable := one.Value.(flag.Getter)
		if readable && !slices.ContainsFunc(f.settings, func(s setting) bool { return s.Name == one.Name }) {
			f.settings = append(f.settings, setting{Name: one.Name, Value: []byte(one.Value.String()), Default: true})
		}
	}
	f.settled = true
	return f.settings
}

// adopt sets the master's values on a worker. If the worker joins again, it only checks that they are the same.
func (f *Flags) adopt(masters []setting) error {
	if f == nil {
		f = NewFlags(new(flag.FlagSet))
	}
	if f.settled {
		if !slices.EqualFunc(f.settings, masters, setting.equal) {
			return errors.New("the job's flags are not those of the master that this worker first joined; " +
				"start the worker again")
		}
		return nil
	}
	for _, s := range masters {
		own := f.set.Lookup(s.Name)
		if own == nil {
			return fmt.Errorf("this program has no flag --%s; start the worker from the master's program", s.Name)
		}
		if s.Default && own.Value.String() == string(s.Value) {
			continue
		}
		if err := f.set.Set(s.Name, string(s.Value)); err != nil {
			return fmt.Errorf("the master's --%s %q does not work on this worker: %w", s.Name, s.Value, err)
		}
	}
	f.settings = masters
	f.settled = true
	return nil
}
