package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/measure/report"
)

// gate turns a comparison into an exit code, if it is on.
type gate struct {
	isOn, strict bool
	threshold    float64 // in percent
}

func (g *gate) addFlags(flags *pflag.FlagSet) {
	g.threshold = report.DefaultThreshold
	flags.Func("threshold", "exit 1 on a slowdown above this `PERCENT`", func(text string) (err error) {
		g.isOn = true
		g.threshold, err = parsePercent(text)
		return err
	})
	flags.BoolVar(&g.strict, "strict", false, "with --threshold, exit 2 if the answer is inconclusive")
}

func parsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.Trim(text, " %"), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) {
		return 0, fmt.Errorf("%q is not a percentage of 0 or more; write it like 5 or 2.5%%", text)
	}
	return percent, nil
}

func (g *gate) check() error {
	if g.strict && !g.isOn {
		return cli.Usagef("--strict needs --threshold, such as --threshold 5")
	}
	return nil
}

// cannotJudge keeps a gate's own failure from looking like a slowdown.
func (g *gate) cannotJudge(err error) error {
	if !g.isOn {
		return err
	}
	return &cli.ExitError{Code: 2, Err: fmt.Errorf("cannot judge: %w", err)}
}

// decide returns the gate's decision, or nil if the gate is off.
func (g *gate) decide(c report.Comparison) *report.Decision {
	if !g.isOn {
		return nil
	}
	return new(c.Gate(g.threshold))
}

// exit returns the error that gives a decision its exit code.
func (g *gate) exit(decision *report.Decision) error {
	switch {
	case decision == nil:
	case decision.Outcome == report.Fail:
		return errors.New(decision.Reason())
	case decision.Outcome == report.CannotJudge:
		return &cli.ExitError{Code: 2, Err: errors.New("cannot judge: " + decision.Reason())}
	case decision.Outcome == report.Inconclusive && g.strict:
		return &cli.ExitError{Code: 2, Err: errors.New("inconclusive: " + decision.Reason())}
	}
	return nil
}
