package faults_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func requireMode(t *testing.T, want fs.FileMode, paths ...string) {
	t.Helper()
	if len(paths) == 0 {
		t.Error("there is no file to look at")
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", path, info.Mode().Perm(), want)
		}
	}
}

// Records of the one private input end up with every worker.
func TestRunsAndOutputAreAsPrivateAsTheInput(t *testing.T) {
	t.Parallel()
	for _, setup := range everySetup[1:3] {
		setup.state = true
		t.Run(setup.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup)
			check(t, os.Chmod(filepath.Join(j.path("in", 1), "data"), 0o600))
			j.startMaster()
			held := j.startTrapped(0, trap{At: inMerge, RunsOnDisk: true})
			j.startRest()
			held.await(sprung, 1)
			requireMode(t, 0o700, append(glob(t, j.dir, "tmp/*/.dsort-*"), j.stateDir())...)
			requireMode(t, 0o600, glob(t, j.dir, "tmp/0/.dsort-*/run-*")...)
			requireMode(t, 0o600, glob(t, j.stateDir(), "*")...)
			held.release()
			j.everyoneSucceeds()
			requireMode(t, 0o600, contents(t, j.outputPath())...)
		})
	}
}

func TestOutputOfOneProcessIsNoMoreOpenThanItsInput(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		script string
		want   fs.FileMode
	}{
		{`"$0" sort in/0 -o out/a`, 0o644},
		{`cat in/0/data | "$0" sort - -o out/a`, 0o644},
		{`chmod 640 in/0/data; "$0" sort in/0 -o out/a`, 0o640},
		{`chmod 400 in/0/data; "$0" sort in/0 -o out/`, 0o600},
		{`chmod 700 in/0; "$0" sort in -o out/a`, 0o600},
		{`chmod 600 in/0/data; "$0" sort - -o out/ < in/0/data`, 0o600},
		{`"$0" sort in -o out/a; chmod 600 in/0/data; "$0" sort in -o out/a --force`, 0o600},
		{`echo a secret > text; chmod 600 text; "$0" mr wc text -o out`, 0o600},
	} {
		j := newJob(t, setup{data: tiny, shares: []int{1}})
		script := `set -e; cd "$1"; umask 022; chmod -R a+rX in; ` + c.script
		start(t, nil, "sh", "-c", script, dsort, j.dir).succeeds()
		t.Log(c.script)
		requireMode(t, c.want, contents(t, j.outputPath())...)
	}
}

func TestCopyOfStdinIsPrivate(t *testing.T) {
	t.Parallel()
	tmp := t.TempDir()
	p := start(t, nil, dsort, "sort", "-", "-o", "-", "--tmp", tmp)
	p.until("the copy", func() bool { return len(glob(t, tmp, "*/copy-*")) > 0 })
	copied := glob(t, tmp, "*/copy-*")[0]
	requireMode(t, 0o600, copied)
	requireMode(t, 0o700, filepath.Dir(copied))
	p.release()
	p.succeeds()
}
