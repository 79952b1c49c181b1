// Package describe puts the conditions of a trial into words.
package describe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Setting is one way in which setups can differ.
type Setting struct {
	Name  string
	Value func(resultfile.Setup) string
}

// Settings is a selection of AllSettings, in the same order.
type Settings []Setting

// AllSettings are all the ways in which setups can differ.
var AllSettings = Settings{
	{"job", func(s resultfile.Setup) string { return s.Job }},
	{"sorter", func(s resultfile.Setup) string { return s.SorterName() }},
	{"size", func(s resultfile.Setup) string { return doc.Bytes(s.Bytes) }},
	{"workers", func(s resultfile.Setup) string { return strconv.Itoa(s.Workers) }},
	{"data", func(s resultfile.Setup) string { return s.Data }},
	{"transport", func(s resultfile.Setup) string { return s.Transport }},
	{"compress", func(s resultfile.Setup) string { return s.Compress }},
	{"sync", func(s resultfile.Setup) string { return strconv.FormatBool(s.Sync) }},
	{"cold", func(s resultfile.Setup) string { return strconv.FormatBool(s.Cold) }},
	{"rules", func(s resultfile.Setup) string { return strconv.FormatBool(s.Rules) }},
	{"shared", func(s resultfile.Setup) string { return strconv.FormatBool(s.Shared) }},
	{"store", func(s resultfile.Setup) string { return strconv.FormatBool(s.InStore) }},
	{"layout", func(s resultfile.Setup) string {
		return fmt.Sprintf("%d:%d:%d", s.RecordSize, s.KeySize, s.KeyOffset)
	}},
	{"key", func(s resultfile.Setup) string { return s.Key }},
	{"memory", func(s resultfile.Setup) string { return doc.Bytes(s.Memory) }},
	{"threads", func(s resultfile.Setup) string { return strconv.Itoa(s.Threads) }},
}

// dsortSettings say how dsort sorts, and do not apply to another sorter.
var dsortSettings = []string{"transport", "compress", "memory", "threads"}

// AppliesTo reports whether the setting means anything for a setup's sorter.
func (s Setting) AppliesTo(setup resultfile.Setup) bool {
	return setup.IsDsort() || !slices.Contains(dsortSettings, s.Name)
}

// Names returns the names of the settings.
func (ss Settings) Names() (names []string) {
	for _, s := range ss {
		names = append(names, s.Name)
	}
	return names
}

// Has reports whether one of the settings has the name.
func (ss Settings) Has(name string) bool {
	return slices.ContainsFunc(ss, func(s Setting) bool { return s.Name == name })
}

// Only returns the settings that have one of the names.
func (ss Settings) Only(names ...string) Settings {
	return calc.Filter(ss, func(s Setting) bool { return slices.Contains(names, s.Name) })
}

// Without returns the settings that have none of the names.
func (ss Settings) Without(names ...string) Settings {
	return calc.Filter(ss, func(s Setting) bool { return !slices.Contains(names, s.Name) })
}

// Values returns a setup's value of each setting.
func (ss Settings) Values(setup resultfile.Setup) (values []string) {
	for _, s := range ss {
		value := ""
		if s.AppliesTo(setup) {
			value = s.Value(setup)
		}
		values = append(values, value)
	}
	return values
}

// Key returns a text that is the same for setups with the same values of the settings.
func (ss Settings) Key(setup resultfile.Setup) string { return strings.Join(ss.Values(setup), "\x00") }

// TellApart reports whether no two series have the same values of the settings.
func (ss Settings) TellApart(all []resultfile.Series) bool {
	seen := map[string]bool{}
	for _, s := range all {
		seen[ss.Key(s.Setup)] = true
	}
	return len(seen) == len(all)
}

// Varying returns the settings in which some series differ.
func Varying(all ...resultfile.Series) Settings {
	return calc.Filter(AllSettings, func(setting Setting) bool {
		all := calc.Filter(all, func(s resultfile.Series) bool { return setting.AppliesTo(s.Setup) })
		differs := func(s resultfile.Series) bool { return setting.Value(s.Setup) != setting.Value(all[0].Setup) }
		return slices.ContainsFunc(all, differs)
	})
}

// Swept returns the settings that a sweep chose. By default, memory and threads follow the number of workers, so they
// count only if the other settings do not tell the series apart.
func Swept(all []resultfile.Series) Settings {
	swept := Varying(all...)
	for _, name := range []string{"memory", "threads"} {
		if others := swept.Without(name); others.TellApart(all) {
			swept = others
		}
	}
	return swept
}

// Job puts a setup into words, with its job and its size.
func Job(s resultfile.Setup) string {
	return fmt.Sprintf("%s of %s (%s)", s.Job, doc.Bytes(s.Bytes), Setup(s))
}

// Setup puts a setup into words, without its job and its size.
func Setup(s resultfile.Setup) string { return AllSettings.Describe(s) }

// Describe is like Setup, but mentions only these settings.
func (ss Settings) Describe(s resultfile.Setup) string {
	var parts []string
	add := func(name string, when bool, text string) {
		if when && ss.Has(name) {
			parts = append(parts, text)
		}
	}
	networked := s.Transport != "" && s.Transport != "none"
	// Only a selection that tells sorters apart needs to name dsort.
	add("sorter", !s.IsDsort() || !ss.Has("job"), "sorter "+s.SorterName())
	add("data", s.Data != "" && s.Data != "input", s.Data+" data")
	add("layout", s.Key != "", fmt.Sprintf("%d-byte records", s.RecordSize))
	add("key", s.Key != "", "key "+s.Key)
	add("layout", s.IsSort() && s.RecordSize > 0 && !s.HasGensortLayout() && s.Key == "",
		fmt.Sprintf("%d-byte records, %d-byte keys at %d", s.RecordSize, s.KeySize, s.KeyOffset))
	add("workers", s.Workers > 0, english.Plural(s.Workers, "worker", ""))
	add("threads", s.Threads > 0, english.Plural(s.Threads, "thread", ""))
	add("memory", s.Memory > 0, doc.Bytes(s.Memory)+" memory")
	add("shared", s.Shared && networked && !s.InStore, "shared storage")
	add("store", s.InStore, "object store")
	add("transport", networked, strings.ToUpper(s.Transport))
	add("compress", networked && s.Compress != "", "compress "+s.Compress)
	add("cold", s.Cold, "cold")
	add("cold", !s.Cold, "warm")
	add("sync", s.Sync, "fsync")
	add("sync", !s.Sync, "no fsync")
	add("rules", s.Rules, "rules")
	return strings.Join(parts, ", ")
}

// Shared describes the settings that all the series have in common.
func Shared(all ...resultfile.Series) string {
	shared := AllSettings.Without(Varying(all...).Names()...)
	if !shared.Has("sorter") {
		shared = shared.Without(dsortSettings...)
	} else if all[0].IsDsort() {
		shared = shared.Without("sorter")
	}
	return shared.Describe(all[0].Setup)
}

// TrialCount gives the number of good trials, and that of all trials if some failed.
func TrialCount(s resultfile.Series) string {
	if len(s.Failed) == 0 {
		return fmt.Sprint(len(s.Good))
	}
	return fmt.Sprintf("%d of %d", s.Count()-len(s.Failed), s.Count())
}
