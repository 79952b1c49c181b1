// Package optionname makes the errors of a Go package name its options in place of command-line flags.
package optionname

import (
	"regexp"
	"strings"
)

// Map gives the option of a Go package that stands for each flag. An empty option means that the package has none, so
// advice to use that flag is left out. Other flags, such as those of ssh or kubectl, stay as they are.
//
// It works on an error's text, since only the text of a worker's error reaches the master.
type Map map[string]string

var (
	// flagWord matches a word that starts with two dashes, and what comes before it.
	flagWord = regexp.MustCompile(`(^|[\s(])(--[a-z][a-z-]*)($|[\s),;:])`)
	// aside matches the parts of an error that it can do without: a flag in brackets, and a further piece of advice.
	aside = regexp.MustCompile(` \(--[a-z-]+\)|, or [^,;\n]*`)
)

// Apply returns an error that wraps err and names options in place of flags, or err itself if that names no flag.
func (n Map) Apply(err error) error {
	if err == nil {
		return nil
	}
	if text := n.Rename(err.Error()); text != err.Error() {
		return &renamedError{text: text, original: err}
	}
	return err
}

// Rename returns a message with options in place of flags.
func (n Map) Rename(text string) string {
	text = aside.ReplaceAllStringFunc(text, func(part string) string {
		for _, match := range flagWord.FindAllStringSubmatch(part, -1) {
			if option, listed := n[match[2]]; listed && option == "" {
				return ""
			}
		}
		return part
	})
	return flagWord.ReplaceAllStringFunc(text, func(word string) string {
		match := flagWord.FindStringSubmatch(word)
		if option := n[match[2]]; option != "" {
			return match[1] + option + match[3]
		}
		return word
	})
}

type renamedError struct {
	text     string
	original error
}

func (e *renamedError) Error() string { return e.text }
func (e *renamedError) Unwrap() error { return e.original }

// AsFlags returns the text of err as it would be if no Map had been applied to the errors that it wraps.
// The dsort command calls some of the Go packages, and its users have flags.
func AsFlags(err error) string { return restoreFlags(err.Error(), err) }

// Undo returns an error that wraps err and has the text of AsFlags, for errors that will be passed on as text.
func Undo(err error) error {
	if err == nil {
		return nil
	}
	return &renamedError{text: AsFlags(err), original: err}
}

func restoreFlags(text string, err error) string {
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself, to reach every renamed error
	case *renamedError:
		return strings.Replace(text, e.text, AsFlags(e.original), 1)
	case interface{ Unwrap() error }:
		return restoreFlags(text, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			text = restoreFlags(text, inner)
		}
	}
	return text
}
