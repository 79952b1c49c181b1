package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
)

// list is a flag value that takes items between commas, and may be repeated.
type list[T any] struct {
	items *[]T
	kind  string
	parse func(string) (T, error)
}

func listOf[T any](items *[]T, kind string, parse func(string) (T, error)) pflag.Value {
	return list[T]{items, kind, parse}
}

func (l list[T]) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		item, err := l.parse(field)
		if err != nil {
			return err
		}
		*l.items = append(*l.items, item)
	}
	return nil
}

func (list[T]) String() string { return "" }
func (l list[T]) Type() string { return l.kind + ",..." }

func among[T ~string](choices []T) func(string) (T, error) {
	return func(text string) (T, error) { return cli.Choose(text, choices...) }
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}

// lastList is a list of which, if its flag is repeated, the last counts.
type lastList[T any] struct{ list[T] }

func (l lastList[T]) Set(text string) error {
	*l.items = nil
	return l.list.Set(text)
}

// takeList makes a flag that other commands share take a list.
func takeList[T any](flags *pflag.FlagSet, name string, items *[]T, parse func(string) (T, error)) {
	flag := flags.Lookup(name)
	flag.Value = lastList[T]{list[T]{items, flag.Value.Type(), parse}}
}

func parseThreads(text string) (int, error) {
	n, err := parseCount(text)
	return n, errors.Join(err, (&cli.Resources{Threads: n}).Check())
}
