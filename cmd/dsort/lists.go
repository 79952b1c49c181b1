package main

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
)

// takeList makes a flag that other commands share take a list.
func takeList[T any](flags *pflag.FlagSet, name string, items *[]T, parse func(string) (T, error)) {
	flag := flags.Lookup(name)
	flag.Value = flagvalue.LastList(items, flag.Value.Type(), parse)
}

func parseThreads(text string) (int, error) {
	n, err := flagvalue.ParseInt(text)
	return n, errors.Join(err, (&cli.Resources{Threads: n}).Check())
}
