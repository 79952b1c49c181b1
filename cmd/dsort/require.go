package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report"
)

// parseFloor reads a value of --require, such as disk_read>=2GB/s or share>=80%.
func parseFloor(text string) (report.Floor, error) {
	name, value, found := strings.Cut(text, ">=")
	if !found {
		return report.Floor{},
			errors.New("write a floor like 'disk_read>=2GB/s', in quotes, since the shell takes > for a file")
	}
	floor := report.Floor{Name: strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")}
	if floor.Name == report.Share {
		percent, err := flagvalue.ParsePercent(value)
		if err != nil || percent > 100 || percent <= 1 && !strings.Contains(value, "%") {
			return floor, fmt.Errorf("%q is not a share; write it like 80%%", value)
		}
		floor.Least = percent / 100
		return floor, nil
	}
	names := []string{report.Share}
	for _, m := range analysis.AllMeasures {
		names = append(names, m.Name)
	}
	if _, err := flagvalue.Among(names)(floor.Name); err != nil {
		return floor, err
	}
	var err error
	floor.Least, err = flagvalue.ParseRate(value)
	return floor, err
}
