// Package flagvalue reads the values of command-line flags.
package flagvalue

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// value is a flag's value that one function parses.
type value[T any] struct {
	target *T
	name   string
	parse  func(string) (T, error)
	format func(T) string
}

// New returns a flag value that stores what parse returns in *target. The help calls the value name. format shows the
// value, in the help as the default and in a job's journal. It may be nil if neither is needed.
func New[T any](target *T, name string, parse func(string) (T, error), format func(T) string) pflag.Value {
	return value[T]{target, name, parse, format}
}

func (v value[T]) Set(text string) (err error) {
	*v.target, err = v.parse(text)
	return err
}

func (v value[T]) String() string {
	if v.format == nil {
		return ""
	}
	return v.format(*v.target)
}

func (v value[T]) Type() string { return v.name }

// Size returns a flag value that stores a number of bytes.
func Size(target *int64) pflag.Value { return New(target, "SIZE", ParseSize, unlessZero(formatSize)) }

// Memory is [Size] for a memory budget, which has a minimum.
func Memory(target *int64) pflag.Value {
	return New(target, "SIZE", ParseMemory, unlessZero(formatSize))
}

func formatSize(size int64) string { return humanize.Bytes(uint64(size)) }

// unlessZero shows zero, which means that the flag was not given, as nothing.
func unlessZero[T ~int64](format func(T) string) func(T) string {
	return func(value T) string {
		if value == 0 {
			return ""
		}
		return format(value)
	}
}

// Rate returns a flag value that stores bytes per second.
func Rate(target *float64) pflag.Value { return New(target, "RATE", ParseRate, nil) }

// Price returns a flag value that stores a price.
func Price(target *float64) pflag.Value { return New(target, "PRICE", parsePrice, humanize.Ftoa) }

// Timeout returns a flag value that stores a positive duration. It sets *target to the default.
func Timeout(target *time.Duration, byDefault time.Duration) pflag.Value {
	*target = byDefault
	return New(target, "TIME", parseTimeout, unlessZero(time.Duration.String))
}

// Choice returns a flag value that stores one of the choices.
func Choice[T ~string](target *T, choices ...T) pflag.Value {
	return New(target, joinChoices(choices, "|"), Among(choices), func(choice T) string { return string(choice) })
}

// List returns a flag value that takes items between commas. A repeated flag adds to the list.
func List[T any](items *[]T, name string, parse func(string) (T, error)) pflag.Value {
	return New(items, name+",...", func(text string) ([]T, error) { return appendItems(*items, text, parse) }, nil)
}

// LastList is [List] for a flag of which the last use counts.
func LastList[T any](items *[]T, name string, parse func(string) (T, error)) pflag.Value {
	return New(items, name+",...", func(text string) ([]T, error) { return appendItems(nil, text, parse) }, nil)
}

func appendItems[T any](items []T, text string, parse func(string) (T, error)) ([]T, error) {
	for field := range strings.SplitSeq(text, ",") {
		item, err := parse(field)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Intercept passes the text that the user types for flag through a function, which may change or refuse it.
func Intercept(flag *pflag.Flag, rewrite func(string) (string, error)) {
	flag.Value = intercepted{flag.Value, rewrite}
	if flag.DefValue == "[]" {
		flag.DefValue = "" // pflag hides an empty list in the help only if the value is of its own type
	}
}

type intercepted struct {
	pflag.Value
	rewrite func(string) (string, error)
}

func (i intercepted) Set(text string) error {
	text, err := i.rewrite(text)
	if err != nil {
		return err
	}
	return i.Value.Set(text)
}
