package install

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/test/actor"
)

// The bootstrap script runs under a local sh here. test/cluster runs it through ssh and srun.

func TestMain(m *testing.M) { actor.Main(m, actor.Play) }

func testInstaller(t *testing.T) (f *Installer, home string) {
	t.Helper()
	f, err := New(nil)
	actor.Must(t, err)
	return f, filepath.Join(t.TempDir(), `a "home" $(x)`)
}

// shellHost starts programs on a host whose login runs the given commands.
func shellHost(f *Installer, home, login string) func(context.Context, ...string) (*process.Process, error) {
	return func(ctx context.Context, args ...string) (*process.Process, error) {
		cmd := exec.Command("sh", "-c", login+"\nexec sh")
		cmd.Dir = filepath.Dir(home)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
		return f.Start(ctx, cmd, args...)
	}
}

func cached(t *testing.T, home string) []os.DirEntry {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(home, ".cache/dsort/bin"))
	if !errors.Is(err, os.ErrNotExist) {
		actor.Must(t, err)
	}
	return entries
}

func TestNoisyHostThatHasTheBuildGetsNoCopy(t *testing.T) {
	f, home := testInstaller(t)
	ran := actor.Echo(t, shellHost(f, home, `echo Welcome; head -c 9000 /dev/zero; printf 'no newline'`))
	if left, _ := os.ReadDir(filepath.Dir(home)); ran != f.builds[0].path || len(left) > 0 {
		t.Errorf("ran %s and left %v", ran, left)
	}
}

func TestHostsWithOneHomeShareOneWholeCopy(t *testing.T) {
	f, home := testInstaller(t)
	f.builds[0].path = "/bin/sh" // another program is where this one should be
	var hosts sync.WaitGroup
	for range 3 {
		hosts.Go(func() { actor.Echo(t, shellHost(f, home, "")) })
	}
	hosts.Wait()
	copied := actor.Echo(t, shellHost(f, home, ""))
	if entries := cached(t, home); len(entries) != 1 || entries[0].Name() != filepath.Base(copied) {
		t.Fatalf("ran %s; the cache holds %v", copied, entries)
	}

	before, err := os.Stat(copied)
	actor.Must(t, err)
	actor.Echo(t, shellHost(f, home, ""))
	if after, err := os.Stat(copied); err != nil || !os.SameFile(before, after) {
		t.Errorf("a good copy was replaced: %v", err)
	}

	actor.Must(t, os.Truncate(copied, 1000))
	stale, longAgo := filepath.Join(filepath.Dir(copied), "dsort-old"), time.Now().AddDate(0, -2, 0)
	actor.Must(t, errors.Join(os.WriteFile(stale, nil, 0o700), os.Chtimes(stale, longAgo, longAgo)))
	actor.Echo(t, shellHost(f, home, ""))
	if entries := cached(t, home); len(entries) != 1 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestStartSaysWhyAHostFailed(t *testing.T) {
	f, home := testInstaller(t)
	f.builds[0].path = "/nowhere"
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
		_, err := shellHost(f, home, login)(t.Context())
		actor.WantError(t, err, want)
		if entries := cached(t, home); len(entries) > 0 {
			t.Errorf("%s left %v", login, entries)
		}
	}
}

func TestSilentHostDoesNotHangTheStart(t *testing.T) {
	f, home := testInstaller(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := shellHost(f, home, "sleep 600")(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	f.timeout = 50 * time.Millisecond
	_, err := shellHost(f, home, "sleep 600")(t.Context())
	actor.WantError(t, err, "no answer within 50ms")
}

func TestAQueuedShellHasLongerToAnswer(t *testing.T) {
	f, _ := testInstaller(t)
	f.timeout = time.Millisecond
	silent := func() (*process.Process, error) { return process.Start(exec.Command("sleep", "600")) }
	_, err := f.StartIn(t.Context(), Shell{Start: silent, Queued: 50 * time.Millisecond})
	actor.WantError(t, err, "no answer within 50ms", "--join-timeout")
}

func TestAHostGetsTheBuildOfItsKind(t *testing.T) {
	arm, laptop := &build{platform: platform{"linux", "arm64"}}, &build{platform: platform{"darwin", "arm64"}}
	for uname, want := range map[string]*build{"Linux aarch64": arm, "Darwin arm64": laptop} {
		if got, err := buildFor([]*build{arm, laptop}, platformOf(uname)); got != want {
			t.Errorf("%s: got %v, %v", uname, got, err)
		}
	}
	_, err := buildFor([]*build{laptop}, platformOf("Linux x86_64"))
	actor.WantError(t, err, "it is linux/amd64, and this program is built for darwin/arm64",
		"CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build", "--remote-binary")
}

func TestAHostWithoutTheCLibraryGetsNoCopy(t *testing.T) {
	f, home := testInstaller(t)
	f.builds[0].loader = "/lib/ld-none.so"
	_, err := shellHost(f, home, "")(t.Context())
	actor.WantError(t, err, "it lacks /lib/ld-none.so", "CGO_ENABLED=0")
}

func TestOnlyThisProgramIsARemoteBinary(t *testing.T) {
	own, err := process.Self()
	actor.Must(t, err)
	if builds, err := loadBuilds([]string{own}); err != nil || builds[0].platform != builds[1].platform {
		t.Errorf("got %v, %v", builds, err)
	}
	goTool, err := exec.LookPath("go")
	actor.Must(t, err)
	for path, want := range map[string]string{
		"bootstrap.sh": "not a Go program", ".": "not a program", "none": "no such file",
		goTool: "is the program cmd/go",
	} {
		_, err := loadBuilds([]string{path})
		actor.WantError(t, err, "--remote-binary", want)
	}
	actor.Must(t, errors.Join(CheckVersions("v1.0.0 0123abcd", "v1.0.0"), CheckVersions("v1.0.0", "devel")))
	actor.WantError(t, CheckVersions("v1.0.0", "v1.1.0 0123abcd"), "the same sources")
}
