package mapreduce_test

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// awaitAllButOne returns the output's files once only the one with the held key is missing.
func (b *fixture) awaitAllButOne() map[string]os.FileInfo {
	await(func() bool { return len(b.glob("out/mr-out-*")) == 5 && len(b.glob("held.*")) > 0 })
	files := map[string]os.FileInfo{}
	for _, name := range b.glob("out/mr-out-*") {
		info, err := os.Stat(name)
		b.check(err)
		files[name] = info
	}
	return files
}

// resume runs a killed command again, which must finish the job with the files that it had.
func (b *fixture) resume(killed *exec.Cmd, files map[string]os.FileInfo) resultfile.Trial {
	b.write("released.0", "")
	again := b.command("held-counted", killed.Args[1:]...)
	if err := again.Run(); err != nil {
		b.Fatalf("%v\n%s", err, again.Stderr)
	}
	b.checkOutput()
	for name, was := range files {
		if is, err := os.Stat(name); err != nil || !os.SameFile(was, is) || !was.ModTime().Equal(is.ModTime()) {
			b.Errorf("%s was made again", name)
		}
	}
	if left := b.glob("state"); len(left) > 0 {
		b.Errorf("%q is left", left)
	}
	return b.trial()
}

func isHeld(lock string) bool {
	f, err := os.Open(lock)
	if err != nil {
		return false
	}
	_, held := disk.TryLock(f)
	return f.Close() != nil || held
}

func TestAKilledMasterIsFollowedByTheNext(t *testing.T) {
	b := newFixture(t)
	all, exited := b.startCluster("held-counted", 3, "--state=state", "--total-order")
	files := b.awaitAllButOne()
	b.check(all[0].Process.Kill())
	<-exited
	trial := b.resume(all[0], files)
	for range all[1:] {
		if cmd := <-exited; !cmd.ProcessState.Success() {
			t.Errorf("%v ended with %v\n%s", cmd.Args, cmd.ProcessState, cmd.Stderr)
		}
	}
	if trial.Retries > 0 || trial.Records != documents*501 {
		t.Errorf("%d retries, and %d records", trial.Retries, trial.Records)
	}
}

func TestAKilledJobIsResumedWithItsCounters(t *testing.T) {
	for name, flags := range map[string][]string{"alone": {"--threads=2"}, "on workers": {"--workers=2"}} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			args := append([]string{"in", "-o", "out", "--reducers=6", "--json=result.json", "--state=state"}, flags...)
			first := b.command("held-counted", args...)
			b.check(first.Start())
			files := b.awaitAllButOne()
			b.check(first.Process.Kill())
			_ = first.Wait() // it was killed
			// Its workers hold its scratch until they have left, and only then can the next job remove it.
			await(func() bool { return !slices.ContainsFunc(b.glob("out/.dsort-*/lock"), isHeld) })
			resumed := b.resume(first, files)
			if calm := b.run("held-counted", "--reducers=6", "--force"); len(calm.Counters) == 0 ||
				!maps.Equal(resumed.Counters, calm.Counters) {
				t.Errorf("the counters are %v, and %v without a fault", resumed.Counters, calm.Counters)
			}
		})
	}
}
