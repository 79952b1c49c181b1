package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	defaultPairs = 100
	// timedPairs replaces defaultPairs if there is a time limit, which is then what should end the trials.
	timedPairs = 1000
	// cleanUpTimeout is how long an interrupted benchmark has to remove its files.
	cleanUpTimeout = 30 * time.Second
	// A trial that is stopped may have hung if it has run for hungFactor times the longest pair, and for leastHang.
	hungFactor = 5
	leastHang  = 10 * time.Second
)

// The two builds of a pair.
const (
	oldBuild = iota
	newBuild
)

var (
	buildNames = [...]string{oldBuild: "the old build", newBuild: "the new build"}
	// ownFlags are not passed on to the two builds.
	ownFlags = []string{
		"against", "threshold", "strict", "trials", "warmup", "json", "label", "cpuprofile", "trace", "cold", "warm",
		"force", "metric", "time-limit",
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
	binary    string
	timeLimit time.Duration // 0 for none
}

var (
	// errTimeLimit ends the trials when --time-limit is spent.
	errTimeLimit = errors.New("--time-limit was reached")
	// errNotCold says that the trials must start again warm.
	errNotCold = errors.New("a trial was not seen to pass a device, so both builds run warm from the start")
)

func (a *against) addFlags(flags *pflag.FlagSet) {
	a.gate.addFlags(flags)
	flags.Var(flagvalue.Timeout(&a.timeLimit, 0), "time-limit",
		"with --against, answer with the pairs that fit in this time")
}

func (a *against) check() error {
	for _, name := range []string{"metric", "time-limit"} {
		if a.flags.Changed(name) && !a.flags.Changed("against") {
			return cli.Usagef("--%s needs --against, the build to compare with", name)
		}
	}
	return a.gate.check()
}

// turns is the trials of both builds so far, and how they ended.
type turns struct {
	file  resultfile.File
	pairs int
	// failure is set if a build failed or did not meet a condition.
	failure error
	// stop is set if the time limit or a signal ended the trials. The pair that was running then is left out.
	stop error
	// longestPair is the most time that a whole pair has taken.
	longestPair time.Duration
}

// noteStop ends the trials. A build that hangs now and then must not pass by the pairs that it has finished before.
func (t *turns) noteStop(cause error, p pair) {
	t.stop = cause
	if t.longestPair > 0 && p.stoppedAfter > max(hungFactor*t.longestPair, leastHang) {
		t.file.Unfinished = true
		t.failure = fmt.Errorf("%s may hang: its trial was stopped after %s, and no pair before had taken over %s (%w)",
			p.stopped, doc.Duration(p.stoppedAfter.Seconds()), doc.Duration(t.longestPair.Seconds()), cause)
	}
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
	ctx := cmd.Context()
	if a.timeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.timeLimit, errTimeLimit)
		defer cancel()
	}
	commands := [2][]string{
		oldBuild: slices.Concat([]string{a.binary}, args),
		newBuild: slices.Concat([]string{self}, args),
	}
	t := a.takeTurns(ctx, cmd, b, commands, pairs)
	if errors.Is(t.failure, errNotCold) {
		cmd.PrintErrln("warning:", t.failure)
		b.options.Warm = true
		t = a.takeTurns(ctx, cmd, b, commands, pairs)
	}
	return a.conclude(cmd, &b.results, t)
}

// takeTurns runs pairs until the answer is settled, a build fails, ctx ends, or the most pairs have run.
func (a *against) takeTurns(
	ctx context.Context, cmd *cobra.Command, b *benchFlags, commands [2][]string, mostPairs int,
) (t turns) {
	t.file = resultfile.New()
	t.file.Label = b.results.Label
	t.file.Against = &resultfile.Build{}
	order := compare.Order{Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
	for turn := -b.options.Warmup; turn < mostPairs; turn++ {
		if turn >= compare.MinTrials && a.comparison(t.file).IsSettled(a.threshold) {
			break
		}
		start := time.Now()
		p := runPair(ctx, commands, turn >= 0 && order.Next(), !b.options.Warm)
		switch {
		case p.stopped != "":
			t.noteStop(context.Cause(ctx), p)
			return t
		case p.failure == nil && p.unmet != nil && !b.options.Cold && !b.options.Rules && !b.options.Warm:
			return turns{failure: errNotCold}
		}
		t.longestPair = max(t.longestPair, time.Since(start))
		t.failure = errors.Join(p.failure, p.unmet)
		t.file.Unfinished = p.isUnfinished
		older, newer := p.results[oldBuild], p.results[newBuild]
		name := fmt.Sprintf("warm-up %d of %d", turn+b.options.Warmup+1, b.options.Warmup)
		if turn >= 0 || t.failure != nil {
			t.pairs++
			name = fmt.Sprintf("pair %d of at most %d", t.pairs, mostPairs)
			t.file.Against.Version = cmp.Or(older.Version, t.file.Against.Version)
			t.file.Against.Trials = append(t.file.Against.Trials, older.Trials...)
			t.file.Trials = append(t.file.Trials, newer.Trials...)
		}
		if t.failure != nil {
			break
		}
		cmd.PrintErrf("%s: old %s, new %s\n", name, a.figuresOf(older), a.figuresOf(newer))
	}
	return t
}

// pair is one turn of each build.
type pair struct {
	results [2]resultfile.File
	// failure is that of the build which ended the pair, and unmet is a condition that a trial did not meet.
	failure, unmet error
	// isUnfinished says that the failure does not count against the new build.
	isUnfinished bool
	// stopped names the build whose trial was cut short, if one was, and stoppedAfter is how long that had run.
	stopped      string
	stoppedAfter time.Duration
}

func runPair(ctx context.Context, commands [2][]string, isNewFirst, cold bool) (p pair) {
	order := []int{oldBuild, newBuild}
	if isNewFirst {
		slices.Reverse(order)
	}
	for _, build := range order {
		// Releases differ in their default, and only some have --warm. All of them have --cold.
		args := slices.Concat(commands[build][1:], []string{fmt.Sprint("--cold=", cold)})
		start, stopTime := time.Now(), make(chan time.Time, 1) // the build's clean-up after a stop does not count
		forget := context.AfterFunc(ctx, func() { stopTime <- time.Now() })
		result, err := runBuild(ctx, commands[build][0], args)
		if err != nil && ctx.Err() != nil {
			return pair{stopped: buildNames[build], stoppedAfter: (<-stopTime).Sub(start)}
		}
		forget()
		p.results[build] = result
		hasFailed := recordsFailure(result)
		if unmet := unmetCondition(result, cold); unmet != nil && !hasFailed {
			// The build may have exited 1 for this alone. The pair goes on, so that the result has both builds.
			p.unmet = unmet
		} else if err != nil {
			p.failure = err
			// Only a trial that the new build itself records as failed counts against that build.
			p.isUnfinished = build == oldBuild || !hasFailed
			break
		}
	}
	return p
}

func (a *against) comparison(file resultfile.File) compare.Comparison {
	c := compare.Builds(file)
	c.Metric = a.metric
	return c
}

// conclude writes the result file and the comparison, and sets the exit code.
func (a *against) conclude(cmd *cobra.Command, results *cli.Results, t turns) error {
	pairs := english.Plural(t.pairs, "pair", "")
	if t.stop != nil && t.failure == nil && t.pairs < compare.MinTrials {
		t.file.Unfinished = true
		t.failure = fmt.Errorf("stopped after %s, and an answer needs %d: %w", pairs, compare.MinTrials, t.stop)
	}
	c := a.comparison(t.file)
	t.file.Against.Metric = string(a.metric)
	t.file.Against.Changes = c.Changes()
	decision := new(c.Gate(a.threshold))
	switch {
	case t.file.Unfinished:
		decision = &compare.Decision{Outcome: compare.CannotJudge, Reasons: []string{t.failure.Error()}}
	case t.failure != nil:
		decision = &compare.Decision{Outcome: compare.Fail, Reasons: []string{t.failure.Error()}}
	case !a.isOn && decision.Outcome != compare.CannotJudge:
		// Without a threshold, a slowdown sets no exit code. Two builds that ran different jobs still do.
		decision = nil
	}
	if decision != nil {
		t.file.Against.Gate = &resultfile.Gate{
			Threshold: a.threshold, Outcome: decision.Outcome.Name(), Reasons: decision.Reasons,
		}
	}
	if err := results.Write(cmd, t.file); err != nil {
		return a.cannotJudge(errors.Join(t.failure, err))
	}
	if t.failure != nil {
		return a.exit(decision)
	}
	if t.stop != nil {
		cmd.PrintErrf("%v; this is the answer so far, from %s\n", t.stop, pairs)
	}
	show := func() error { return writeComparison(results.Stdout(cmd), c, "table", a.threshold, decision) }
	if err := sidefile.WriteLast(cmd.Context(), show); err != nil {
		return a.cannotJudge(err)
	}
	isUndecided := decision == nil || decision.Outcome == compare.Inconclusive
	if isUndecided && t.stop != nil && !errors.Is(t.stop, errTimeLimit) {
		// A script must not take a gate that someone cut short for one that found nothing.
		return &cli.ExitError{Code: 2, Err: parallel.Interrupted(cmd.Context())}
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
	if i := slices.IndexFunc(o.Dirs, location.IsPattern); i >= 0 {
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
	if flags.Changed("sorter") {
		return 0, nil, cli.Usagef("--against takes turns with another build of dsort, and does not go with --sorter; " +
			"measure each version of the sorter with --json, and gate them with 'dsort compare'")
	}
	switch {
	case flags.Changed("trials"):
		pairs = b.options.Trials
	case a.timeLimit > 0:
		pairs = timedPairs
	default:
		pairs = defaultPairs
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

// figuresOf returns what the gate judges of each trial.
func (a *against) figuresOf(f resultfile.File) string {
	var figures []string
	for i := range f.Trials {
		figures = append(figures, doc.Duration(a.metric.Of(&f.Trials[i])))
	}
	text := strings.Join(figures, " + ")
	if a.metric == compare.CPU {
		text += " of CPU time"
	}
	return text
}
