package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/hardware"
)

// parseMinimum reads a value of --require, such as disk_read>=2GB/s or share>=80%.
func parseMinimum(text string) (criteria.Minimum, error) {
	name, value, found := strings.Cut(text, ">=")
	if !found {
		return criteria.Minimum{},
			errors.New("write a minimum like 'disk_read>=2GB/s', in quotes, since the shell takes > for a file")
	}
	minimum := criteria.Minimum{Name: strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")}
	if minimum.Name == criteria.Share {
		percent, err := flagvalue.ParsePercent(value)
		if err != nil || percent > 100 || percent <= 1 && !strings.Contains(value, "%") {
			return minimum, fmt.Errorf("%q is not a share; write it like 80%%", value)
		}
		minimum.Least = percent / 100
		return minimum, nil
	}
	names := []string{criteria.Share}
	for _, m := range hardware.Measures {
		names = append(names, m.Name)
	}
	if _, err := flagvalue.Among(names)(minimum.Name); err != nil {
		return minimum, err
	}
	var err error
	minimum.Least, err = flagvalue.ParseRate(value)
	return minimum, err
}
