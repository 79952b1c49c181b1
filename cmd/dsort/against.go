package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	defaultPairs = 100
	// minPairs keeps a few lucky pairs from ending the trials.
	minPairs = 6
	// cleanUpTimeout is how long an interrupted benchmark has to remove its files.
	cleanUpTimeout = 30 * time.Second
)

// The two builds of a pair.
const (
	oldBuild = iota
	newBuild
)

var (
	// ownFlags are not passed on to the two builds.
	ownFlags = []string{
		"against", "threshold", "strict", "trials", "warmup", "json", "label", "cpuprofile", "trace", "cold", "warm",
		"force",
	}
	// notAgainst cannot go with --against.
	notAgainst = []string{
		"minute", "duration", "keep", "require", "metrics", "power-command", "dry-run", "remote-binary",
	}
)

// against is a benchmark that takes turns with another build. Both builds are run alike, as commands, one trial at a
// time. The other build therefore needs only to understand the flags.
type against struct {
	gate
	binary string
}

func (a *against) run(cmd *cobra.Command, b *benchFlags) error {
	pairs, args, err := a.settle(cmd, b)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err = errors.Join(err, b.results.Begin()); err != nil {
		return a.cannotJudge(err)
	}
	binaries := [2]string{oldBuild: a.binary, newBuild: self}
	// Releases differ in their default, and only some have --warm. All of them have --cold.
	cold := !b.options.Warm
	args = append(args, fmt.Sprint("--cold=", cold))
	file := resultfile.New()
	file.Label = b.results.Label
	file.Against = &resultfile.Build{}
	var failure error
	for turn := -b.options.Warmup; turn < pairs && failure == nil; turn++ {
		if turn >= minPairs && compare.Builds(file).IsSettled(a.threshold) {
			break
		}
		// Each build goes first in every other pair.
		order := []int{oldBuild, newBuild}
		if turn%2 != 0 {
			slices.Reverse(order)
		}
		var results [2]resultfile.File
		var unmet error
		for _, build := range order {
			results[build], failure = runBuild(cmd.Context(), binaries[build], args)
			hasFailed := recordsFailure(results[build])
			if err := unmetCondition(results[build], cold); err != nil && !hasFailed {
				// The build may have exited 1 for this alone. The pair goes on, so that the result has both builds.
				unmet = err
				failure = nil
			}
			if failure != nil {
				// Only a trial that the new build itself records as failed counts against that build.
				file.Unfinished = build == oldBuild || !hasFailed
				break
			}
		}
		if unmet != nil && failure == nil {
			if !b.options.Cold && !b.options.Rules {
				cmd.PrintErrln("warning: a trial was not seen to pass a device, so both builds run warm from the start")
				b.options.Warm = true
				return a.run(cmd, b)
			}
			failure = unmet
		}
		name := fmt.Sprintf("warm-up %d of %d", turn+b.options.Warmup+1, b.options.Warmup)
		if turn >= 0 || failure != nil {
			name = fmt.Sprintf("pair %d of at most %d", turn+1, pairs)
			file.Against.Version = cmp.Or(results[oldBuild].Version, file.Against.Version)
			file.Against.Trials = append(file.Against.Trials, results[oldBuild].Trials...)
			file.Trials = append(file.Trials, results[newBuild].Trials...)
		}
		if failure == nil {
			cmd.PrintErrf("%s: old %s, new %s\n", name, timesOf(results[oldBuild]), timesOf(results[newBuild]))
		}
	}
	return a.conclude(cmd, &b.results, file, failure)
}

// conclude writes the result file and the comparison, and sets the exit code. The failure is what ended the trials
// early, if anything did.
func (a *against) conclude(cmd *cobra.Command, results *cli.Results, file resultfile.File, failure error) error {
	c := compare.Builds(file)
	decision := new(c.Gate(a.threshold))
	switch {
	case file.Unfinished:
		decision = &compare.Decision{Outcome: compare.CannotJudge, Reasons: []string{failure.Error()}}
	case failure != nil:
		decision = &compare.Decision{Outcome: compare.Fail, Reasons: []string{failure.Error()}}
	case !a.isOn && decision.Outcome != compare.CannotJudge:
		// Without a threshold, a slowdown sets no exit code. Two builds that ran different jobs still do.
		decision = nil
	}
	if decision != nil {
		file.Against.Gate = &resultfile.Gate{
			Threshold: a.threshold, Outcome: decision.Outcome.Name(), Reasons: decision.Reasons,
		}
	}
	if err := results.Write(cmd, file); err != nil {
		return a.cannotJudge(errors.Join(failure, err))
	}
	if failure == nil {
		if err := writeComparison(results.Stdout(cmd), c, "table", a.threshold, decision); err != nil {
			return a.cannotJudge(err)
		}
	}
	return a.exit(decision)
}

// unmetCondition returns an error if a trial that succeeded was to be cold, or to meet the rules, and did not.
// An earlier release exits 0 after such a trial, so the exit code does not tell.
func unmetCondition(f resultfile.File, cold bool) error {
	for i := range f.Trials {
		if err := criteria.CheckConditions(&f.Trials[i], cold); err != nil {
			return err
		}
	}
	return nil
}

// checkDirs refuses the directories that an earlier release would create. On other hosts, this build's first trial
// refuses those that are missing.
func (b *benchFlags) checkDirs() error {
	o := b.options
	if i := slices.IndexFunc(o.Dirs, call.IsPattern); i >= 0 {
		return cli.Usagef("an earlier build would not expand --dir %s; with --against, name each directory", o.Dirs[i])
	}
	if !b.isLocal {
		return nil
	}
	for _, dir := range slices.Concat(o.Dirs, o.Tmp) {
		if err := scratch.CheckExists(dir); err != nil {
			return cli.Usagef("%w", err)
		}
	}
	return nil
}

// recordsFailure reports whether a build ran to its end and recorded a trial that failed.
func recordsFailure(f resultfile.File) bool {
	return !f.Unfinished && slices.ContainsFunc(f.Trials, func(t resultfile.Trial) bool { return t.Failure() != "" })
}

// settle checks the flags. It returns the most pairs to run, and the arguments of one trial.
func (a *against) settle(cmd *cobra.Command, b *benchFlags) (pairs int, args []string, err error) {
	flags := cmd.Flags()
	if i := slices.IndexFunc(notAgainst, flags.Changed); i >= 0 {
		return 0, nil, cli.Usagef("--against does not go with --%s; drop one of them", notAgainst[i])
	}
	if pairs = defaultPairs; flags.Changed("trials") {
		pairs = b.options.Trials
	}
	if pairs < compare.MinTrials {
		return 0, nil, cli.Usagef("--against needs --trials %d or more; without the flag it takes up to %d",
			compare.MinTrials, defaultPairs)
	}
	if err := b.checkDirs(); err != nil {
		return 0, nil, err
	}
	// A bare name means a file in this directory if there is one, as it does for any other flag.
	if _, err := os.Stat(a.binary); err == nil && !strings.Contains(a.binary, "/") {
		a.binary = "./" + a.binary
	}
	if _, err := exec.LookPath(a.binary); err != nil {
		return 0, nil, cli.Usagef("--against needs a dsort program: %w", err)
	}
	if isSameFile(a.binary, b.results.Path) {
		return 0, nil, cli.Usagef("--json and --against both name %s", a.binary)
	}
	args = []string{"bench", "--no-probe", "--json=-"}
	err = flags.ParseAll(os.Args[1:], func(flag *pflag.Flag, value string) error {
		if !slices.Contains(ownFlags, flag.Name) {
			args = append(args, "--"+flag.Name+"="+value)
		}
		return nil
	})
	return pairs, args, err
}

// runBuild runs one trial of each configuration. It returns the trials even if one of them failed.
func runBuild(ctx context.Context, binary string, args []string) (resultfile.File, error) {
	var stdout, stderr bytes.Buffer
	build := exec.CommandContext(ctx, binary, args...)
	build.Stdout = &stdout
	build.Stderr = &stderr
	build.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	build.Cancel = func() error { return build.Process.Signal(syscall.SIGTERM) }
	build.WaitDelay = cleanUpTimeout
	runErr := build.Run()
	file, err := migrate.Read("-", &stdout)
	for i := range file.Trials {
		file.Trials[i].Thin()
	}
	switch {
	case ctx.Err() != nil:
		return resultfile.File{}, parallel.Interrupted(ctx)
	case runErr != nil:
		// The build's last error starts with its name, and may have several lines.
		said := stderr.String()
		said = said[max(strings.LastIndex("\n"+said, "\ndsort: "), 0):]
		return file, fmt.Errorf("%s failed (%w): %.400s", binary, runErr,
			doc.Printable(strings.Join(strings.Fields(said), " ")))
	case err != nil || len(file.Trials) == 0:
		return file, fmt.Errorf("%s wrote no result; it must be a dsort program", binary)
	}
	return file, nil
}

func timesOf(f resultfile.File) string {
	var times []string
	for _, t := range f.Trials {
		times = append(times, doc.Duration(t.Seconds))
	}
	return strings.Join(times, " + ")
}
