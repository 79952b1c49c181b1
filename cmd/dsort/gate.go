package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/measure/compare"
)

// gate turns a comparison into an exit code. It is on if --threshold is given.
type gate struct {
	isOn, strict bool
	threshold    float64 // in percent
	metric       compare.Metric
	flags        *pflag.FlagSet
}

func (g *gate) addFlags(flags *pflag.FlagSet) {
	g.flags = flags
	g.threshold = compare.DefaultThreshold
	flags.Func("threshold", "exit 1 on a slowdown above this `PERCENT`", func(text string) (err error) {
		g.isOn = true
		g.threshold, err = flagvalue.ParsePercent(text)
		return err
	})
	flags.BoolVar(&g.strict, "strict", false, "with --threshold, exit 2 if the answer is inconclusive")
	g.metric = compare.Time
	flags.Var(flagvalue.Choice(&g.metric, compare.Time, compare.CPU), "metric",
		"gate on the elapsed time, or on the CPU time, which a busy machine disturbs less")
}

func (g *gate) check() error {
	if g.strict && !g.isOn {
		return cli.Usagef("--strict needs --threshold, such as --threshold 5")
	}
	return nil
}

// cannotJudge gives an error of the gate itself exit code 2, so that it is not taken for a slowdown.
func (g *gate) cannotJudge(err error) error {
	if !g.isOn {
		return err
	}
	return &cli.ExitError{Code: 2, Err: fmt.Errorf("cannot judge: %w", err)}
}

// decide returns the gate's decision, or nil if the gate is off.
func (g *gate) decide(c compare.Comparison) *compare.Decision {
	if !g.isOn {
		return nil
	}
	return new(c.Gate(g.threshold))
}

// exit returns the error that gives a decision its exit code.
func (g *gate) exit(decision *compare.Decision) error {
	switch {
	case decision == nil:
	case decision.Outcome == compare.Fail:
		return errors.New(decision.Reason())
	case decision.Outcome == compare.CannotJudge:
		return &cli.ExitError{Code: 2, Err: errors.New("cannot judge: " + decision.Reason())}
	case decision.Outcome == compare.Inconclusive && g.strict:
		return &cli.ExitError{Code: 2, Err: errors.New("inconclusive: " + decision.Reason())}
	}
	return nil
}
