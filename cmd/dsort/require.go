package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/report/sheet"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func requireFlag(flags *pflag.FlagSet, minimums *[]acceptance.Minimum) {
	flags.Func("require", "fail on any fault, or if a host is under a `MINIMUM` such as 'disk_read>=2GB/s', "+
		"'tcp>=20Gbit/s' or 'share>=80%'; repeatable", flagvalue.List(minimums, "", parseMinimum).Set)
}

// failUnlessPassed sets the exit code, if the user has asked for a judgement.
func failUnlessPassed(f *resultfile.File) error {
	switch {
	case !sheet.IsDue(f) || f.Acceptance.Passed:
		return nil
	case len(f.Acceptance.Findings) == 0:
		return fmt.Errorf("not accepted: %s", f.Acceptance.Errors[0])
	}
	return fmt.Errorf("not accepted: the sheet has %s", english.Plural(len(f.Acceptance.Findings), "finding", ""))
}

// parseMinimum reads a value of --require, such as disk_read>=2GB/s or share>=80%.
func parseMinimum(text string) (acceptance.Minimum, error) {
	name, value, found := strings.Cut(text, ">=")
	if !found {
		return acceptance.Minimum{},
			errors.New("write a minimum like 'disk_read>=2GB/s', in quotes, since the shell takes > for a file")
	}
	minimum := acceptance.Minimum{
		Name: strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_"), Text: strings.TrimSpace(text),
	}
	if minimum.Name == acceptance.Share {
		percent, err := flagvalue.ParsePercent(value)
		if err != nil || percent > 100 || percent <= 1 && !strings.Contains(value, "%") {
			return minimum, fmt.Errorf("%q is not a share; write it like 80%%", value)
		}
		minimum.Least = percent / 100
		return minimum, nil
	}
	if _, err := flagvalue.Among(acceptance.MinimumNames())(minimum.Name); err != nil {
		return minimum, err
	}
	var err error
	minimum.Least, err = flagvalue.ParseRate(value)
	return minimum, err
}
