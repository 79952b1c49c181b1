//go:build linux && cluster

package cluster

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

func TestDiskTooSmallIsSaidBeforeTheWork(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2})
	h := j.Hosts[1]
	out := filepath.Join(h.Dir, "out")
	must(t, h.Tmpfs(out, share/2))
	j.start()
	wantText(t, j.wantFailure(), "too little disk space", out, "3.0 MB is free")
	if bytes := sent(t, h, testhosts.First); bytes > share/10 {
		t.Errorf("%d bytes were sent before the refusal", bytes)
	}

	must(t, h.Tmpfs(out, 4*share))
	j.start()
	j.wantSorted()
}

func TestDiskFillsDuringTheWork(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2, Rate: slowLink})
	h := j.Hosts[1]
	out := filepath.Join(h.Dir, "out")
	must(t, h.Tmpfs(out, 4*share))
	// With one thread, partitions are made in turn, and the later ones have no space reserved yet.
	j.startMaster()
	j.startWorker(j.Hosts[0])
	j.startWorker(h, "--threads", "1")
	awaitShuffle(t, j.Hosts[0], 100_000)
	j.workers[0].whileStopped(func() {
		await(t, func() error {
			return h.Script(`mount -o "remount,size=$(($(df --output=used "$1" | tail -n 1) + 4))k" "$1"`, out)
		})
	})
	wantText(t, j.wantFailure(), fmt.Sprint("worker ", h.Addr), out, "no space left")

	must(t, h.Tmpfs(out, 4*share))
	j.start()
	j.wantSorted()
}

func TestThreadsFollowTheCgroup(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2})
	must(t, j.Hosts[1].LimitToOneCore())
	j.start()
	if threads := j.wantSorted().Workers[1].Threads; threads != 1 {
		t.Errorf("%d threads on one core", threads)
	}
}
