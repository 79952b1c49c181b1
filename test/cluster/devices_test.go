//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestMemoryDoesNotPassForADisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testhosts.Options{Hosts: 1})
	h, memory, disk := c.Hosts[0], filepath.Join(c.Dir, "memory"), filepath.Join(c.Dir, "disk")
	must(t, h.Tmpfs(memory, 1<<29))
	must(t, h.SlowDisk(disk, 1<<29, 1<<30))
	run := func(line string, code int) (*resultfile.Trial, string) {
		p := start(t, h, nil, "sh", "-c", `exec "$0" `+line+" --json=result.json", dsort, memory, disk)
		p.wantExit(code)
		return readTrial(t, filepath.Join(h.Dir, "result.json")), unwrapped(p.stdout.String() + p.stderr.String())
	}
	must(t, h.Script(`"$1" gen 60MB "$2/in" && cp "$2/in" "$3/in"`, dsort, memory, disk))
	for line, want := range map[string]string{
		`sort --cold --force "$2/in" -o "$2/out"`:               "cold, fsync",
		`sort --cold --force "$1/in" -o "$2/out" --memory 64MB`: "--cold was not met",
		`bench --no-probe --rules --input "$2/in" --dir "$2"`:   "Rules: met",
		`bench --no-probe --rules --input "$2/in" --dir "$1"`:   "not met: the output was not seen to reach a device",
	} {
		trial, table := run(line, strings.Count(line, "$1")) // an unmet condition is exit 1
		wantText(t, table, want)
		if trial.Settings.Cold != !strings.Contains(line, "$1") {
			t.Errorf("%s: cold is %v", line, trial.Settings.Cold)
		}
	}
	for dir, noDevice := range map[string]bool{`"$1"`: true, `"$2"`: false} {
		trial, table := run("probe --workers 1 --dir "+dir, 0)
		if trial.Workers[0].Limits.NoDevice != noDevice || strings.Contains(table, "pass a device") != noDevice {
			t.Errorf("the probe of %s says: %s", dir, table)
		}
	}
}

// Many FUSE file systems are mounted with direct_io, and cannot map their files.
func TestInputThatCannotBeMappedIsRead(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bindfs"); err != nil {
		t.Skip(err)
	}
	j := newJob(t, testhosts.Options{Hosts: 2})
	for _, h := range j.Hosts {
		must(t, h.Script(`cd "$1"; mkdir stored; mv in stored; mkdir in`, h.Dir))
		start(t, h, nil, "bindfs", "-f", "-o", "direct_io", "stored", "in")
		await(t, func() error { return h.Script(`test -f "$1/in/in"`, h.Dir) })
	}
	j.start("--validate")
	j.wantSorted()

	start(t, j.Hosts[0], nil, "sh", "-ec", `"$0" sort in/in -o in/sorted; "$0" validate in/sorted
		"$0" sort stored/in -o sorted; cmp sorted stored/sorted`, dsort).wantExit(0)
}

// moved returns the bytes that the device behind a host's directory has read and written.
func moved(t *testing.T, h *testhosts.Host, dir string) (read, written int64) {
	t.Helper()
	var stat unix.Stat_t
	must(t, unix.Stat(h.Path(dir), &stat))
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	must(t, err)
	var other int64
	_, err = fmt.Sscan(string(text), &other, &other, &read, &other, &other, &other, &written)
	must(t, err)
	const sector = 512
	return read * sector, written * sector
}

// A phase that took the disks in turn would put one of them a whole share ahead of another.
func TestBenchUsesAllDisksSideBySide(t *testing.T) {
	t.Parallel()
	const disks, perDisk = 4, 24_000_000
	c := newCluster(t, testhosts.Options{Hosts: 1})
	h, dirs := c.Hosts[0], make([]string, disks)
	readBefore, writtenBefore := make([]int64, disks), make([]int64, disks)
	for i := range dirs {
		dirs[i] = filepath.Join(c.Dir, fmt.Sprint("disk", i))
		must(t, h.SlowDisk(dirs[i], 1<<28, 15e6))
		readBefore[i], writtenBefore[i] = moved(t, h, dirs[i])
	}
	line := []string{"bench", "--cold", "--no-probe", "--transport=tcp", fmt.Sprint("--size=", disks*perDisk, "B")}
	p := start(t, h, nil, dsort, append(line, cluster.Flags("--dir", dirs)...)...)
	read, written := make([]int64, disks), make([]int64, disks)
	for running := true; running; {
		select {
		case <-p.done:
			running = false
		case <-time.After(50 * time.Millisecond):
		}
		for i, dir := range dirs {
			r, w := moved(t, h, dir)
			read[i] = r - readBefore[i]
			written[i] = w - writtenBefore[i]
		}
		if max(slices.Max(read)-slices.Min(read), slices.Max(written)-slices.Min(written)) > perDisk*3/4 {
			t.Fatalf("the disks have read %v bytes and written %v", read, written)
		}
	}
	if said := p.wantExit(0); strings.Contains(said, "directory:") {
		t.Errorf("directories that have disks of their own are remarked on: %s", said)
	}
	wantText(t, unwrapped(p.stdout.String()), dirs[1]+" is on /dev/loop", "(ext4, mounted at "+dirs[1]+")")
	if min(slices.Min(read), slices.Min(written)) < perDisk*3/2 {
		t.Errorf("in the end the disks have read %v bytes and written %v", read, written)
	}
}
