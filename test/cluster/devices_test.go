//go:build linux && cluster

package cluster

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

func TestMemoryDoesNotPassForADisk(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testhosts.Options{Hosts: 1})
	h, memory, disk := c.Hosts[0], filepath.Join(c.Dir, "memory"), filepath.Join(c.Dir, "disk")
	must(t, h.Tmpfs(memory, 1<<29))
	must(t, h.SlowDisk(disk, 1<<29, 1<<30))
	run := func(line string) (*resultfile.Trial, string) {
		p := start(t, h, nil, "sh", "-c", `exec "$0" `+line+" --json=result.json", dsort, memory, disk)
		p.wantExit(0)
		return readTrial(t, filepath.Join(h.Dir, "result.json")), strings.Join(strings.Fields(p.stdout.String()), " ")
	}
	must(t, h.Script(`"$1" gen 60MB "$2/in" && cp "$2/in" "$3/in"`, dsort, memory, disk))
	for line, want := range map[string]string{
		`sort --cold --force "$2/in" -o "$2/out"`:               "cold, fsync",
		`sort --cold --force "$1/in" -o "$2/out" --memory 64MB`: "not met: the input was not cold",
		`bench --no-probe --rules --input "$2/in" --dir "$2"`:   "Rules: met",
		`bench --no-probe --rules --input "$2/in" --dir "$1"`:   "not met: the output was not seen to reach a device",
	} {
		trial, table := run(line)
		wantText(t, table, want)
		if trial.Settings.Cold != !strings.Contains(line, "$1") {
			t.Errorf("%s: cold is %v", line, trial.Settings.Cold)
		}
	}
	for dir, noDevice := range map[string]bool{`"$1"`: true, `"$2"`: false} {
		trial, table := run("probe --workers 1 --dir " + dir)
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
		must(t, h.Script(`mkdir stored; mv in stored; mkdir in`))
		start(t, h, nil, "bindfs", "-f", "-o", "direct_io", "stored", "in")
		await(t, func() error { return h.Script(`test -f in/in`) })
	}
	j.start("--validate")
	j.wantSorted()

	h := j.Hosts[0]
	must(t, h.Script(`"$1" sort in -o in/.sorted; "$1" validate in/.sorted
		"$1" sort stored -o sorted; cmp sorted stored/.sorted`, dsort))
}
