// Package optionname makes the errors of the Go packages name their options, where the engine names flags.
//
// It works on an error's text, since that is all that is left of the error of a worker. Each package's entry points
// pass their errors through a Names, and the dsort command, which calls some of them, undoes that with AsFlags.
package optionname

import (
	"regexp"
	"strings"
)

// Names maps each flag that the engine's errors may name to a package's option. An empty option says that the package
// has none, so advice to use that flag is left out. Other flags, such as those of ssh or kubectl, stay as they are.
type Names map[string]string

var (
	// flagWord matches a word that starts with two dashes, and what comes before it.
	flagWord = regexp.MustCompile(`(^|[\s(])(--[a-z][a-z-]*)($|[\s),;:])`)
	// aside matches the parts of an error that it can do without: a flag in brackets, and a further piece of advice.
	aside = regexp.MustCompile(` \(--[a-z-]+\)|, or [^,;\n]*`)
)

// Apply returns an error that wraps err and names options in place of flags, or err itself if that names no flag.
func (n Names) Apply(err error) error {
	if err == nil {
		return nil
	}
	text := aside.ReplaceAllStringFunc(err.Error(), func(part string) string {
		for _, match := range flagWord.FindAllStringSubmatch(part, -1) {
			if option, listed := n[match[2]]; listed && option == "" {
				return ""
			}
		}
		return part
	})
	text = flagWord.ReplaceAllStringFunc(text, func(word string) string {
		match := flagWord.FindStringSubmatch(word)
		if option := n[match[2]]; option != "" {
			return match[1] + option + match[3]
		}
		return word
	})
	if text == err.Error() {
		return err
	}
	return &renamedError{text: text, original: err}
}

type renamedError struct {
	text     string
	original error
}

func (e *renamedError) Error() string { return e.text }
func (e *renamedError) Unwrap() error { return e.original }

// AsFlags returns the text of err as it would be if no Names had been applied to the errors that it wraps.
func AsFlags(err error) string { return restore(err.Error(), err) }

func restore(text string, err error) string {
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself, to reach every renamed error
	case *renamedError:
		return strings.Replace(text, e.text, AsFlags(e.original), 1)
	case interface{ Unwrap() error }:
		return restore(text, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			text = restore(text, inner)
		}
	}
	return text
}
