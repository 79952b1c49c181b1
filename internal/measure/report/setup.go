package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Setting is one way in which setups can differ.
type Setting struct {
	Name  string
	Value func(resultfile.Setup) string
}

// Settings are all the ways in which setups can differ.
var Settings = []Setting{
	{"job", func(s resultfile.Setup) string { return s.Job }},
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

func isNamed(names ...string) func(Setting) bool {
	return func(s Setting) bool { return slices.Contains(names, s.Name) }
}

func setupsOf(all []resultfile.Series) (setups []resultfile.Setup) {
	for _, s := range all {
		setups = append(setups, s.Setup)
	}
	return setups
}

// Varying returns the settings in which the setups differ.
func Varying(setups ...resultfile.Setup) []Setting {
	return slices.DeleteFunc(slices.Clone(Settings), func(setting Setting) bool {
		differs := func(s resultfile.Setup) bool { return setting.Value(s) != setting.Value(setups[0]) }
		return !slices.ContainsFunc(setups, differs)
	})
}

// layoutFacts says how a sort has cut its input into records, so that a wrong default does not go unseen.
func layoutFacts(s resultfile.Setup) doc.Facts {
	if !s.IsSort() || s.RecordSize <= 0 {
		return nil
	}
	key := fmt.Sprintf("a %d-byte key at offset %d", s.KeySize, s.KeyOffset)
	if s.Key != "" {
		key = "the key " + s.Key
	}
	return doc.Facts{{Label: "Records", Text: english.Plural(s.RecordSize, "byte", "") + ", with " + key}}
}

// Describe puts a setup, less its size, into words.
func Describe(s resultfile.Setup) string { return describe(s, nil) }

// describe leaves out the settings in omit.
func describe(s resultfile.Setup, omit []Setting) string {
	var parts []string
	add := func(name string, when bool, text string) {
		if when && !slices.ContainsFunc(omit, isNamed(name)) {
			parts = append(parts, text)
		}
	}
	networked := s.Transport != "" && s.Transport != "none"
	gensort := record.Layout{Size: s.RecordSize, KeySize: s.KeySize, KeyOffset: s.KeyOffset} == record.Gensort
	add("data", s.Data != "" && s.Data != "input", s.Data+" data")
	add("layout", s.Key != "", fmt.Sprintf("%d-byte records", s.RecordSize))
	add("key", s.Key != "", "key "+s.Key)
	add("layout", s.IsSort() && s.RecordSize > 0 && !gensort && s.Key == "",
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
