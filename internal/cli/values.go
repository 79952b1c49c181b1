package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/record"
)

// ParseSize reads a size such as 100MB, 1.5GB, 4G or 64MiB. The unit is required.
func ParseSize(text string) (int64, error) {
	// The library drops commas, which would turn 1,5GB into 15GB.
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("size %q has a comma; write it like 1.5GB or 1500MB", text)
	}
	// ParseBytes goes through a float, in which 4.1MB is a little short.
	size, err := humanize.ParseBigBytes(strings.TrimSpace(text))
	switch {
	case err != nil || !size.IsInt64():
		return 0, fmt.Errorf("%q is not a size; write it like 100MB, 1.5GB or 64MiB", text)
	case !strings.ContainsFunc(text, unicode.IsLetter):
		return 0, fmt.Errorf("size %q needs a unit, such as %sMB", text, text)
	}
	return size.Int64(), nil
}

// Size is a flag value that holds a number of bytes.
type Size int64

func (s *Size) Set(text string) error {
	size, err := ParseSize(text)
	*s = Size(size)
	return err
}

func (s *Size) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.Bytes(uint64(*s))
}

func (*Size) Type() string { return "SIZE" }

// Choose returns the one of choices that text names, in any letter case.
func Choose[T ~string](text string, choices ...T) (T, error) {
	choice := T(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(choices, choice) {
		return "", fmt.Errorf("%q is not one of %s", text, joinChoices(choices, ", "))
	}
	return choice, nil
}

// Choice returns a flag value that stores one of choices in *value.
func Choice[T ~string](value *T, choices ...T) pflag.Value {
	return &choiceValue[T]{value: value, choices: choices}
}

type choiceValue[T ~string] struct {
	value   *T
	choices []T
}

func (c *choiceValue[T]) Set(text string) (err error) {
	*c.value, err = Choose(text, c.choices...)
	return err
}

func (c *choiceValue[T]) String() string { return string(*c.value) }
func (c *choiceValue[T]) Type() string   { return joinChoices(c.choices, "|") }

func joinChoices[T ~string](choices []T, separator string) string {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return strings.Join(names, separator)
}

// LayoutFlags adds the flags that describe a record.
func LayoutFlags(flags *pflag.FlagSet, layout *record.Layout) {
	flags.IntVar(&layout.Size, "record-size", record.Gensort.Size, "`BYTES` in a record")
	flags.IntVar(&layout.KeySize, "key-size", record.Gensort.KeySize, "`BYTES` in a key")
	flags.IntVar(&layout.KeyOffset, "key-offset", record.Gensort.KeyOffset, "`BYTES` before the key")
	flags.Func("key", "a typed key, `OFFSET:TYPE[:desc]`; it repeats, the first weighing most. TYPE is bytesN, "+
		"u8, i8, or u16 to u64, i16 to i64, f32 or f64 followed by le or be: 8:i64le:desc",
		func(text string) (err error) {
			if flags.Changed("key-size") || flags.Changed("key-offset") {
				return errTwoKindsOfKey
			}
			*layout, err = layout.WithKey(text)
			return err
		})
	beforeSet(flags.Lookup("key"), func(text string) (string, error) { return text, nil }) // which keeps the text
	for _, name := range []string{"key-size", "key-offset"} {
		beforeSet(flags.Lookup(name), func(text string) (string, error) {
			if layout.Key != "" {
				return "", errTwoKindsOfKey
			}
			return text, nil
		})
	}
}

// RawFlag adds --raw.
func RawFlag(flags *pflag.FlagSet, raw *bool) {
	flags.BoolVar(raw, "raw", false, "take files as records even if they look like CSV, gzip or another format")
}

var errTwoKindsOfKey = errors.New("--key has its own offset and size, so it does not go with --key-size or " +
	"--key-offset; write plain bytes as --key OFFSET:bytesN")
