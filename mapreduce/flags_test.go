package mapreduce_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/mapreduce"
)

// flagged returns a job whose only key is the values of its flags.
func flagged() mapreduce.Job {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	number, verbose := flags.Int("number", 7, "a `COUNT` of things"), flags.Bool("v", false, "say more")
	text, crash := flags.String("text", "", ""), flags.Bool("crash", false, "")
	process := flags.Int("process", os.Getpid(), "a default that differs in each process")
	var tags []string
	flags.Func("tag", "it repeats", func(tag string) error {
		tags = append(tags, tag)
		return nil
	})
	return mapreduce.Job{Flags: flags, Reduce: writeKey, Map: func(_ *mapreduce.Input, emit emitFunc) error {
		if *crash && first("crashed") {
			os.Exit(1)
		}
		emit(fmt.Appendf(nil, "%d %t %q %q %d", *number, *verbose, *text, tags, *process), nil)
		return nil
	}}
}

func withFlag(name string) mapreduce.Job {
	job := flagged()
	job.Flags.Bool(name, false, "")
	return job
}

func TestEveryWorkerHasTheMastersFlags(t *testing.T) {
	given := []string{"--number", "12", "-v", "--tag=a", "--text", "\xff =", "--tag", "b"}
	check := func(b *fixture, master int) {
		b.Helper()
		want := fmt.Sprintf(`12 true "\xff =" ["a" "b"] %d`, master)
		if got := b.output(); !slices.Equal(got, []string{want}) {
			b.Errorf("got %q, want %q", got, want)
		}
	}
	for name, mode := range map[string][]string{
		"alone": nil, "workers": {"--workers=2"}, "restarted": {"--workers=1", "--crash"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			cmd := b.command("flags", slices.Concat([]string{"in", "-o", "out"}, mode, given)...)
			if err := cmd.Run(); err != nil {
				t.Fatalf("%v\n%s", err, cmd.Stderr)
			}
			check(b, cmd.Process.Pid)
		})
	}
	t.Run("by hand", func(t *testing.T) {
		b := newFixture(t)
		all, exited := b.startCluster("flags", 2, given...)
		for range all {
			<-exited
		}
		check(b, all[0].Process.Pid)
	})
}

func TestTheJobsFlagsAreInItsHelpAndUsage(t *testing.T) {
	b := newFixture(t)
	help, err := b.command("flags", "--help").Output()
	b.check(err)
	for _, want := range []string{"--number COUNT", "a COUNT of things (default 7)", "-v, --v ", "--text string"} {
		if !strings.Contains(string(help), want) {
			t.Errorf("the help lacks %q:\n%s", want, help)
		}
	}
	cmd := b.command("flags", "in", "-o", "out", "--number=many")
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(fmt.Sprint(cmd.Stderr), "--number") {
		t.Errorf("got %v\n%s", err, cmd.Stderr)
	}
}

func TestAFlagMayNotHaveABuiltInName(t *testing.T) {
	b := newFixture(t)
	for _, name := range []string{"workers", "o", "h", "trace", "state"} {
		if got := b.fail("flag-" + name); !strings.Contains(got, fmt.Sprintf("flag %q is one that every", name)) {
			t.Errorf("the error is %q", got)
		}
	}
}
