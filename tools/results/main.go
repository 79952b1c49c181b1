// Results measures dsort against its peers and its targets, and rewrites the generated parts of
// RESULTS.md. Run it from the root of the repository, on Linux, on a machine that is otherwise idle:
//
//	make results [ONLY=memory,external] [ROUNDS=5] [DIR=/disk] [SCALE=0.05] [PAGE=FILE]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/sections"
)

type options struct {
	harness.Options
	only []string
	page string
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
	flags.StringSliceVar(&opts.only, "only", nil, "measure these sections, in this order (default: "+sectionNames()+")")
	flags.IntVar(&opts.Rounds, "rounds", 5, "how often each contestant runs")
	flags.Float64Var(&opts.Scale, "scale", 1,
		"shrink all data by this factor, for a trial that leaves RESULTS.md alone")
	flags.StringVar(&opts.Dir, "dir", ".", "a directory on the disk to measure")
	flags.StringVar(&opts.page, "page", "",
		"the page to rewrite (default: RESULTS.md, or bin/RESULTS-trial.md with --scale)")
	os.Exit(cli.Execute(cmd, os.Args[1:]))
}

func sectionNames() string {
	var names []string
	for _, s := range sections.All {
		names = append(names, s.Name)
	}
	return strings.Join(names, ",")
}

// settle checks the options, fills in the page and returns the sections to measure.
func (o *options) settle() ([]harness.Section, error) {
	switch {
	case o.Rounds < 1:
		return nil, cli.Usagef("--rounds must be at least 1")
	case !(o.Scale >= 0.001 && o.Scale <= 1):
		return nil, cli.Usagef("--scale must be from 0.001 to 1")
	case o.page == "" && o.Scale == 1:
		o.page = "RESULTS.md"
	case o.page == "":
		o.page = filepath.Join("bin", "RESULTS-trial.md")
	}
	if len(o.only) == 0 {
		return sections.All, nil
	}
	var chosen []harness.Section
	for _, name := range o.only {
		name = strings.TrimSpace(name)
		i := slices.IndexFunc(sections.All, func(s harness.Section) bool { return strings.EqualFold(s.Name, name) })
		if i < 0 {
			return nil, cli.Usagef("there is no section %q; choose from %s", name, sectionNames())
		}
		chosen = append(chosen, sections.All[i])
	}
	return chosen, nil
}

// measureAll goes on past a section that fails, since each takes minutes.
func measureAll(ctx context.Context, opts options) (err error) {
	chosen, err := opts.settle()
	if err != nil {
		return err
	}
	if _, err := readPage(opts.page); err != nil {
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
		failure := s.Measure(l, sheet)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted; %s keeps the sections that were done", opts.page)
		}
		if failure != nil {
			fmt.Fprintf(os.Stderr, "%s failed, and keeps its old figures: %v\n", s.Name, failure)
		} else if err := publish(opts.page, s, sheet); err != nil {
			return err
		}
		if failure != nil || len(sheet.Gaps) > 0 {
			incomplete = append(incomplete, s.Name)
		}
		if err := l.Clear("*"); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "== %s took %v\n\n", s.Name, time.Since(start).Round(time.Second))
	}
	if len(incomplete) > 0 {
		return fmt.Errorf("%s is incomplete; see above, then run again with ONLY=%s",
			opts.page, strings.Join(incomplete, ","))
	}
	return nil
}
