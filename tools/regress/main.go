// Regress compares the Go benchmarks of the working tree with those of another revision. It exits
// 1 on a significant slowdown above a threshold, and 2 if it cannot judge:
//
//	make bench-compare BASE=main [BENCH=RadixSort] [PKGS=./extsort] [COUNT=10] [THRESHOLD=5]
package main

import (
	"bytes"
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
	"github.com/dsort/dsort/internal/measure/compare"
)

// usualBenchmarks covers each stage of a sort in a few minutes. BENCH=. runs them all.
var usualBenchmarks = strings.Join([]string{
	"Fill/data=(binary|ascii)$", "SummaryAdd/format=gensort", "Sampler",
	"RadixSort/keys=(uniform|skewed|equal)$", "Gather", "Merge/runs=(16|256)$/with=tree",
	"Codec/data=ascii/method=columns", "Fetch/data=binary/./compress=none", "Job",
}, "|")

type options struct {
	bench     string
	packages  []string
	count     int
	benchtime time.Duration
	threshold float64
}

func main() {
	var opts options
	cmd := &cobra.Command{
		Use:   "regress BASE [PACKAGE...]",
		Short: "Compare the working tree's benchmarks with those of the revision BASE",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || args[0] == "":
				return cli.Usagef("name the revision to compare with, as in 'make bench-compare BASE=main'")
			case opts.count < compare.MinTrials:
				return cli.Usagef("fewer than %d trials a side can show no difference; raise COUNT", compare.MinTrials)
			case !(opts.threshold >= 0):
				return cli.Usagef("the threshold is a percentage, from 0 up")
			}
			opts.packages = []string{"./..."}
			if len(args) > 1 {
				opts.packages = args[1:]
			}
			return gate(cmd.Context(), args[0], opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.bench, "bench", usualBenchmarks, "the benchmarks to run, as for go test")
	flags.IntVar(&opts.count, "count", 6, "trials of each benchmark on each side")
	flags.DurationVar(&opts.benchtime, "benchtime", 200*time.Millisecond, "the length of a trial")
	flags.Float64Var(&opts.threshold, "threshold", 10, "the slowdown that fails, in `percent`")
	os.Exit(cli.Execute(cmd, os.Args[1:]))
}

func cannotJudge(err error) error {
	return &cli.ExitError{Code: int(compare.CannotJudge), Err: fmt.Errorf("cannot judge: %w", err)}
}

func gate(ctx context.Context, revision string, opts options) (err error) {
	scratch, err := os.MkdirTemp("", "dsort-regress-")
	if err != nil {
		return cannotJudge(err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	sources := filepath.Join(scratch, "sources")
	if err := export(ctx, revision, sources); err != nil {
		return cannotJudge(err)
	}
	fmt.Fprintln(os.Stderr, "building both revisions")
	t := trial{options: opts, scratch: scratch}
	for i, root := range []string{sources, "."} {
		if t.sides[i], err = build(ctx, root, filepath.Join(scratch, fmt.Sprint("bin", i)), opts.packages); err != nil {
			return cannotJudge(err)
		}
	}

	found, err := t.run(ctx, opts.bench)
	if err == nil && len(found.slower) > 0 {
		// Among many benchmarks some look slower by chance, but hardly twice.
		fmt.Fprintln(os.Stderr, "measuring again what looks slower")
		var again verdict
		again, err = t.run(ctx, patternFor(found.slower))
		found.slower = slices.DeleteFunc(again.slower, func(s slowdown) bool { return !found.isSlower(s.benchmark) })
		found.unjudged = append(found.unjudged, again.unjudged...)
	}
	switch {
	case err != nil:
		return cannotJudge(err)
	case len(found.slower) > 0:
		return fmt.Errorf("slower than %s by more than %g%%, twice over:%s",
			revision, opts.threshold, lines(found.slower))
	case len(found.unjudged) > 0:
		return cannotJudge(fmt.Errorf("these did not run in full on both sides; leave them out with BENCH or PKGS:%s",
			lines(found.unjudged)))
	case found.judged == 0:
		return cannotJudge(errors.New("no benchmark that BENCH and PKGS name is in both revisions"))
	}
	_, err = fmt.Printf("\nNo significant slowdown above %g%%; benchmarks compared: %d.\n",
		opts.threshold, found.judged)
	return err
}

func lines[T fmt.Stringer](items []T) (text string) {
	for _, item := range items {
		text += "\n  " + item.String()
	}
	return text
}

// trial is two built revisions: the base, then the working tree.
type trial struct {
	options
	scratch string
	sides   [2]suite
}

// run measures the sides in turn, package by package, and prints benchstat's table.
func (t trial) run(ctx context.Context, pattern string) (verdict, error) {
	var outputs [2][]byte
	packages := slices.Concat(t.sides[0].packages(), t.sides[1].packages())
	slices.Sort(packages)
	packages = slices.Compact(packages)
	for round := range t.count {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, t.count)
		for _, pkg := range packages {
			for _, side := range []int{round % 2, 1 - round%2} {
				output, err := t.sides[side].run(ctx, pkg, pattern, t.benchtime)
				if err != nil {
					return verdict{}, err
				}
				outputs[side] = append(outputs[side], output...)
			}
		}
	}
	base, tree := filepath.Join(t.scratch, "base.txt"), filepath.Join(t.scratch, "new.txt")
	if err := errors.Join(os.WriteFile(base, outputs[0], 0o666), os.WriteFile(tree, outputs[1], 0o666)); err != nil {
		return verdict{}, err
	}
	table, err := output(ctx, ".", "go", "tool", "benchstat",
		"-ignore", "pkg", "-filter", ".unit:(sec/op OR allocs/op OR /GB$/)", "base="+base, "new="+tree)
	if err != nil {
		return verdict{}, err
	}
	if _, err := os.Stdout.Write(table); err != nil {
		return verdict{}, err
	}
	return judge(bytes.NewReader(outputs[0]), bytes.NewReader(outputs[1]), t.threshold)
}
