package launch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// The bootstrap script runs under a local sh here. test/cluster runs it through ssh and srun.

func testInstaller(t *testing.T) (f *installer, home string) {
	t.Helper()
	f, err := newInstaller()
	must(t, err)
	return f, filepath.Join(t.TempDir(), `a "home" $(x)`)
}

// shellHost is a host whose login runs the given commands.
func shellHost(f *installer, home, login string) *Host {
	return f.host("far", func() *exec.Cmd {
		cmd := exec.Command("sh", "-c", login+"\nexec sh")
		cmd.Dir, cmd.Env = filepath.Dir(home), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
		return cmd
	})
}

func cached(t *testing.T, home string) []os.DirEntry {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(home, ".cache/dsort/bin"))
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return entries
}

func TestNoisyHostThatHasTheBuildGetsNoCopy(t *testing.T) {
	f, home := testInstaller(t)
	ran := echo(t, shellHost(f, home, `echo Welcome; head -c 9000 /dev/zero; printf 'no newline'`))
	if left, _ := os.ReadDir(filepath.Dir(home)); ran != f.path || len(left) > 0 {
		t.Errorf("ran %s and left %v", ran, left)
	}
}

func TestHostsWithOneHomeShareOneWholeCopy(t *testing.T) {
	f, home := testInstaller(t)
	f.path = "/bin/sh" // another program is where this one should be
	var hosts sync.WaitGroup
	for range 3 {
		hosts.Go(func() { echo(t, shellHost(f, home, "")) })
	}
	hosts.Wait()
	copied := echo(t, shellHost(f, home, ""))
	if entries := cached(t, home); len(entries) != 1 || entries[0].Name() != filepath.Base(copied) {
		t.Fatalf("ran %s; the cache holds %v", copied, entries)
	}

	before, err := os.Stat(copied)
	must(t, err)
	echo(t, shellHost(f, home, ""))
	if after, err := os.Stat(copied); err != nil || !os.SameFile(before, after) {
		t.Errorf("a good copy was replaced: %v", err)
	}

	must(t, os.Truncate(copied, 1000))
	stale, longAgo := filepath.Join(filepath.Dir(copied), "dsort-old"), time.Now().AddDate(0, -2, 0)
	must(t, errors.Join(os.WriteFile(stale, nil, 0o700), os.Chtimes(stale, longAgo, longAgo)))
	echo(t, shellHost(f, home, ""))
	if entries := cached(t, home); len(entries) != 1 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestStartSaysWhyAHostFailed(t *testing.T) {
	f, home := testInstaller(t)
	f.path = "/nowhere"
	const otherKind = `mkdir bin; printf '#!/bin/sh\necho Linux riscv64' >bin/uname; chmod +x bin/uname
		PATH=$PWD/bin:$PATH`
	for login, want := range map[string]string{
		`echo 'Permission denied' >&2; exit 255`: "Permission denied (ssh to it must work without a prompt)",
		`echo 'Git only'; exit`:                  "must be able to run sh",
		`exec yes`:                               "keep it quiet",
		`HOME=/dev/null`:                         "cannot keep a copy of the program in /dev/null/.cache",
		`ulimit -f 100`:                          "cannot copy the program",
		otherKind:                                "it is linux/riscv64",
	} {
		_, err := shellHost(f, home, login).start(t.Context())
		wantError(t, err, want)
		if entries := cached(t, home); len(entries) > 0 {
			t.Errorf("%s left %v", login, entries)
		}
	}
}

func TestSilentHostDoesNotHangTheStart(t *testing.T) {
	f, home := testInstaller(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := shellHost(f, home, "sleep 600").start(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	f.timeout = 50 * time.Millisecond
	_, err := shellHost(f, home, "sleep 600").start(t.Context())
	wantError(t, err, "no answer within 50ms")
}

func TestCheckPlatform(t *testing.T) {
	must(t, errors.Join(checkPlatform("Linux x86_64", "linux", "amd64"),
		checkPlatform("Linux aarch64", "linux", "arm64"), checkPlatform("Darwin arm64", "darwin", "arm64")))
	wantError(t, checkPlatform("Linux aarch64", "darwin", "arm64"),
		"it is linux/arm64, and this program is built for darwin/arm64")
}
