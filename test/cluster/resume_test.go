//go:build linux && cluster

package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// addDisk mounts an ext4 with a journal on a directory of the host's own, and returns its image.
func addDisk(t *testing.T, h *testhosts.Host, name string) (image string) {
	t.Helper()
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		t.Skip(err)
	}
	image = filepath.Join(h.Dir, name+".image")
	must(t, h.Script(`truncate -s 256M "$1"; mkfs.ext4 -q "$1"; mkdir "$2"; mount -o loop "$1" "$2"`,
		image, filepath.Join(h.Dir, name)))
	return image
}

// cutPower makes ext4 drop all that has not reached its disk, and fail every call from then on.
func cutPower(t *testing.T, dir string) {
	const shutdown, withoutFlush = 0x8004587d, 2
	f, err := os.Open(dir)
	must(t, err)
	must(t, errors.Join(unix.IoctlSetPointerInt(int(f.Fd()), shutdown, withoutFlush), f.Close()))
}

func TestJobOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2})
	// The first host never gets all its records, so the job cannot end, while the second host makes its partitions.
	must(t, j.Hosts[0].Ration(7001, share/6))
	var images []string
	for _, h := range j.Hosts {
		images = append(images, addDisk(t, h, "out"))
		must(t, h.Script(`rmdir "$1/out/lost+found"`, h.Dir))
	}
	startAll := func() {
		j.startMaster("--state=out/state", "--validate", "--transport=tcp", "--worker-timeout=1m")
		for _, h := range j.Hosts {
			j.startWorker(h, "--threads=1", "--listen=:7001")
		}
	}
	startAll()
	var committed []string
	await(t, func() error {
		committed, _ = filepath.Glob(j.Hosts[1].Path(j.Hosts[1].Dir + "/out/partition.*"))
		if len(committed) == 0 {
			return errors.New("no partition yet")
		}
		return j.Hosts[1].Script(`sync "$1/out"`, j.Hosts[1].Dir) // as its worker is about to
	})
	before, err := os.Stat(committed[0])
	must(t, err)
	all := append([]*process{j.master}, j.workers...)
	for _, p := range all {
		must(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
	}
	for _, p := range all {
		p.wantExit(-1)
	}
	for i, h := range j.Hosts {
		out := filepath.Join(h.Dir, "out")
		cutPower(t, h.Path(out))
		await(t, func() error { return h.Script(`umount "$1"`, out) })
		must(t, h.Script(`mount -o loop "$1" "$2"`, images[i], out))
	}
	must(t, j.Heal())
	startAll()
	trial := j.wantSorted()
	after, err := os.Stat(committed[0])
	if err != nil || !after.ModTime().Equal(before.ModTime()) || trial.Faults[0].Kind != resultfile.FaultMaster {
		t.Errorf("%s was made again (%v), or the faults are not %+v", committed[0], err, trial.Faults)
	}
}

func TestFrozenDisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testhosts.Options{Hosts: 1})
	h := c.Hosts[0]
	addDisk(t, h, "frozen")
	frozen := filepath.Join(h.Dir, "frozen")
	thaw := func() { _ = h.Script(`fsfreeze -u "$1"`, frozen) } // it may be thawed already
	defer thaw()
	must(t, h.Script(`mkdir "$1"`, filepath.Join(h.Dir, "good")))
	start(t, h, nil, dsort, "gen", "100MB", "in").wantExit(0)
	for _, c := range []struct {
		flags []string
		said  string
		code  int
	}{
		{[]string{"-o", "out", "--tmp=good", "--tmp=frozen", "--validate"}, "going on without it", 0},
		{[]string{"-o", "frozen/out/", "--tmp=good"}, "dsort: the disk of ", 1},
	} {
		p := start(t, h, nil, dsort,
			append([]string{"sort", "in", "--memory=64MB", "--stall-timeout=2s"}, c.flags...)...)
		p.awaitText(&p.stderr, "sample:")
		p.whileStopped(func() { must(t, h.Script(`fsfreeze -f "$1"`, frozen)) })
		p.awaitText(&p.stderr, c.said)
		if c.code == 0 {
			p.awaitText(&p.stdout, "valid:")
		}
		thaw() // until then the kernel does not let the process end
		wantText(t, p.wantExit(c.code), "frozen", "has stalled")
	}
}

func TestThrottledDiskIsNotTakenForAStalledOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testhosts.Options{Hosts: 1})
	h := c.Hosts[0]
	if err := h.SlowDisk(filepath.Join(h.Dir, "slow"), 256<<20, 1e6); errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	} else {
		must(t, err)
	}
	start(t, h, nil, dsort, "gen", "8MB", "slow/in").wantExit(0)
	start(t, h, nil, dsort, "sort", "slow/in", "-o", "slow/out", "--cold", "--stall-timeout=3s").wantExit(0)
}

func TestSmallTmpDiskIsDropped(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testhosts.Options{Hosts: 1}).Hosts[0]
	must(t, h.Tmpfs(filepath.Join(h.Dir, "small"), 5e6))
	must(t, h.Script(`mkdir "$1"`, filepath.Join(h.Dir, "large")))
	start(t, h, nil, dsort, "gen", "100MB", "in").wantExit(0)
	p := start(t, h, nil, dsort, "sort", "in", "-o", "out", "--memory=64MB", "--tmp=small", "--tmp=large", "--validate")
	wantText(t, p.wantExit(0), "small takes no more runs", "no space left")
}
