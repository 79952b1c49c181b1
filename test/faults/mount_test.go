package faults_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
)

// mountFUSE shows one directory at another, through a process whose stop hangs every call there.
// It skips the test where that cannot be done.
func mountFUSE(t *testing.T, dir, mount string, flags ...string) *process {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o777))
	check(t, os.MkdirAll(mount, 0o777))
	if _, err := exec.LookPath("bindfs"); err != nil {
		t.Skip(err)
	}
	daemon := start(t, nil, "bindfs", append(flags, "-f", "--no-allow-other", dir, mount)...)
	isMounted := func() bool {
		volume, err := disk.VolumeOf(mount)
		return err == nil && volume.Kind == "fuse"
	}
	if !daemon.until("the mount", isMounted) {
		t.Skipf("cannot mount with bindfs: %s", &daemon.stderr)
	}
	t.Cleanup(func() { check(t, exec.Command("fusermount", "-uz", mount).Run()) })
	// Before anything waits for a process that it holds up.
	go func() {
		<-t.Context().Done()
		daemon.signal(syscall.SIGCONT)
	}()
	return daemon
}

// spareOnFUSE gives a worker a second --tmp that can be made to hang.
func (j *testJob) spareOnFUSE(worker int) *process {
	j.spares[worker] = j.path("spare", worker)
	return mountFUSE(j.t, j.path("tmp", 100+worker), j.spares[worker])
}

// wakeAtTheEnd continues a disk of worker 0, which shows dir, while the job ends. That may be too late for the
// worker's clean-up, so it removes the scratch that the worker says it has left.
func (j *testJob) wakeAtTheEnd(disk *process, dir string) {
	disk.signal(syscall.SIGCONT)
	j.workers[0].wait()
	for _, left := range glob(j.t, dir, ".dsort-*") {
		warning := filepath.Base(left) + " is left behind"
		if strings.HasPrefix(filepath.Base(left), input.UnfinishedMarker) {
			warning = "stays marked as unfinished"
		}
		if j.workers[0].stderr.count(warning) > 0 {
			check(j.t, os.RemoveAll(left))
		}
	}
}

// spareSize is less than most workers have to put there, so some fill it by themselves.
const spareSize = 4 << 20

// spareOnTmpfs gives a worker a second --tmp that can be filled. That needs root.
func (j *testJob) spareOnTmpfs(worker int) (fill func(), ok bool) {
	dir := j.path("spare", worker)
	check(j.t, os.MkdirAll(dir, 0o777))
	if exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", spareSize), "none", dir).Run() != nil {
		return nil, false
	}
	j.t.Cleanup(func() { check(j.t, exec.Command("umount", "-l", dir).Run()) })
	j.spares[worker] = dir
	return func() {
		_ = os.WriteFile(filepath.Join(dir, "ballast"), make([]byte, spareSize), 0o666) // as much as fits
	}, true
}
