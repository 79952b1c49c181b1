// Results measures dsort against its peers and its targets. It prints each section, and puts those that RESULTS.md
// shows into that page and its data file. Run it from the root of the repository, on Linux, on an idle machine:
//
//	make results [ONLY=memory,external] [ROUNDS=5] [DIR=/disk] [SCALE=0.05]
//	make targets
//	make prove-NAME
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/page"
)

type options struct {
	harness.Options
	only []string
}

func main() {
	var opts options
	cmd := &cobra.Command{
		Use:   "results",
		Short: "Measure dsort against its peers and targets, and rewrite RESULTS.md",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return measureAll(cmd.Context(), opts) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&opts.only, "only", []string{string(harness.Speed)},
		"measure these sections, or all of a kind: "+choices())
	flags.IntVar(&opts.Rounds, "rounds", 5, "how often each contestant runs")
	flags.Float64Var(&opts.Scale, "scale", 1,
		"shrink all data by this factor, for a trial that leaves RESULTS.md alone")
	flags.StringVar(&opts.Dir, "dir", ".", "a directory on the disk to measure")
	os.Exit(cli.Execute(cmd, os.Args[1:]))
}

// choices lists the sections by kind.
func choices() string {
	var kinds []string
	for _, kind := range []harness.Kind{harness.Speed, harness.Proof, harness.Target} {
		var names []string
		for _, s := range named(string(kind)) {
			names = append(names, s.Name)
		}
		kinds = append(kinds, fmt.Sprintf("%s (%s)", kind, strings.Join(names, ", ")))
	}
	return strings.Join(kinds, ", ")
}

// named returns the section of that name, or all of that kind.
func named(name string) []harness.Section {
	return slices.DeleteFunc(slices.Clone(sections), func(s harness.Section) bool {
		return !strings.EqualFold(name, s.Name) && !strings.EqualFold(name, string(s.Kind))
	})
}

// chosen checks the options, and returns the sections to measure.
func (o options) chosen() (all []harness.Section, _ error) {
	switch {
	case o.Rounds < 1:
		return nil, cli.Usagef("--rounds must be at least 1")
	case !(o.Scale >= 0.001 && o.Scale <= 1):
		return nil, cli.Usagef("--scale must be from 0.001 to 1")
	}
	for _, name := range o.only {
		found := named(strings.TrimSpace(name))
		if len(found) == 0 {
			return nil, cli.Usagef("there is no section %q; choose from %s", name, choices())
		}
		all = append(all, found...)
	}
	return all, nil
}

// measureAll goes on past a section that fails, since each takes minutes.
func measureAll(ctx context.Context, opts options) (err error) {
	chosen, err := opts.chosen()
	if err != nil {
		return err
	}
	if _, err := page.Read("."); err != nil {
		return err
	}
	l, err := harness.Open(ctx, opts.Options, chosen)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	var incomplete []string
	for _, s := range chosen {
		start := time.Now()
		fmt.Fprintf(os.Stderr, "== %s\n", s.Name)
		sheet := l.NewSheet()
		err := s.Measure(l, sheet)
		if ctx.Err() != nil {
			return errors.New("interrupted; RESULTS.md keeps the sections that were done")
		}
		if err == nil {
			err = publish(s, sheet, opts.Scale < 1)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s failed, and keeps its old figures: %v\n", s.Name, err)
			incomplete = append(incomplete, s.Name)
		}
		if err := l.Clear("*"); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "== %s took %v\n\n", s.Name, time.Since(start).Round(time.Second))
	}
	if len(incomplete) > 0 {
		return fmt.Errorf("some sections failed; see above, then run again with ONLY=%s", strings.Join(incomplete, ","))
	}
	return nil
}

// publish reads the page afresh, so that its prose can be edited during a run.
func publish(s harness.Section, found *harness.Sheet, isTrial bool) error {
	if err := found.Print(os.Stdout); err != nil {
		return err
	}
	if len(found.Gaps) > 0 {
		return errors.New("it is incomplete")
	}
	p, err := page.Read(".")
	if err != nil || isTrial || !p.Shows(s.Name) {
		return err
	}
	p.Records[s.Name] = found.Record
	return p.Write(".")
}
