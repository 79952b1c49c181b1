//go:build guest && linux

package guest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var (
	cuts = flag.Int("cuts", 4, "power cuts in each job")
	seed = flag.Uint64("seed", 1, "picks the moments of the power cuts")
)

// makeFileSystem has the command for each file system whose faults are tested.
var makeFileSystem = []struct{ kind, command string }{
	{"ext4", "mkfs.ext4 -qF -E lazy_itable_init=0"}, {"xfs", "mkfs.xfs -qf"},
}

func copyDisk(t *testing.T, from, to string) {
	t.Helper()
	// cp keeps the file that qemu has open, and only changes its content.
	if _, err := output(exec.Command("cp", "--sparse=always", from, to)); err != nil {
		t.Fatal(err)
	}
}

// unmountAtEnd leaves the disks free for the next test, even if this one fails.
func unmountAtEnd(t *testing.T) {
	t.Cleanup(func() { guest.run(t, "umount /mnt/faulty || :; dmsetup remove faulty || :") })
}

// durableSort is a job whose input, output and journal are all on the faulty disk.
func durableSort(output string) string {
	return "cd /mnt/faulty; dsort sort in --threads 4 --state job -o " + output + patient
}

// TestAJobResumesAfterAPowerCut records the writes of two jobs, and then gives the disk only some start of them.
func TestAJobResumesAfterAPowerCut(t *testing.T) {
	outputs := []string{"partitions/", "file"}
	for i, fs := range makeFileSystem {
		t.Run(fs.kind, func(t *testing.T) {
			unmountAtEnd(t)
			mount := "mount -t " + fs.kind + " %s /mnt/faulty\n"
			guest.run(t, "mkdir -p /mnt/faulty\n"+fs.command+" /dev/disk/live\n"+
				fmt.Sprintf(mount, "/dev/disk/live")+"cp /input /mnt/faulty/in; umount /mnt/faulty")
			before := filepath.Join(t.TempDir(), "before")
			copyDisk(t, guest.diskFile("live"), before)
			guest.run(t, fmt.Sprintf("dmsetup create faulty --table '0 %d log-writes /dev/disk/live /dev/disk/log'\n"+
				mount, diskBytes/512, "/dev/mapper/faulty"))
			for _, output := range outputs {
				guest.run(t, durableSort(output)+"\ndmsetup message faulty 0 mark "+output)
			}
			if names := guest.run(t, "ls /mnt/faulty/partitions"); len(strings.Fields(names)) < 2 {
				t.Fatalf("no cut can fall between the partitions %s", names)
			}
			guest.run(t, "umount /mnt/faulty; dmsetup remove --retry faulty")
			log, err := readLog(guest.diskFile("log"))
			if err != nil {
				t.Fatal(err)
			}
			cutAt := func(entries int) {
				guest.run(t, "umount /mnt/faulty || :; blockdev --flushbufs /dev/disk/replayed")
				copyDisk(t, before, guest.diskFile("replayed"))
				if err := log[:entries].replay(guest.diskFile("replayed")); err != nil {
					t.Fatal(err)
				}
				guest.run(t, fmt.Sprintf(mount, "/dev/disk/replayed"))
			}
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			start := 0
			for _, output := range outputs {
				end := log.index(output)
				if end <= start {
					t.Fatalf("the log has no writes for %s", output)
				}
				// Each cut falls in its own part of the job.
				resumed := false
				for part := range *cuts {
					entries := start + (part*(end-start)+random.IntN(end-start)) / *cuts
					t.Logf("%s: a cut after %d of %d writes", output, entries-start, end-start)
					cutAt(entries)
					resumed = recoverJob(t, output) || resumed
				}
				if !resumed && *cuts > 2 {
					t.Errorf("%s: no cut has left a job to resume", output)
				}
				t.Logf("%s: a cut just after success", output)
				cutAt(end)
				checkSorted(t, "/mnt/faulty/"+output)
				guest.run(t, "dsort validate /mnt/faulty/"+output)
				start = end
			}
		})
	}
}

// recoverJob checks that an output which looks finished is right, and that the same command finishes any other.
// It reports whether that command has resumed the job, and not begun it anew.
func recoverJob(t *testing.T, output string) (resumed bool) {
	t.Helper()
	path := "/mnt/faulty/" + output
	// A file has its name only when it is whole, and partitions have a marker beside them until then.
	looksFinished := fmt.Sprintf("[ -f %s ] || { ls %[1]s/part* && ! ls %[1]s/.dsort-unfinished*; }", path)
	if _, status := guest.try(t, looksFinished); status == 0 {
		checkSorted(t, path)
		if _, status := guest.try(t, "ls /mnt/faulty/job/journal.*"); status != 0 {
			return false
		}
	}
	start := time.Now()
	report := guest.run(t, durableSort(output))
	first, _, _ := strings.Cut(report, "\n")
	t.Logf("%s (%.1f s)", first, time.Since(start).Seconds())
	checkSorted(t, path)
	guest.run(t, "dsort validate "+path)
	return strings.Contains(report, "resuming the job")
}

// badBlocks returns the table of a disk that has a bad block in each MiB. The file system's own few writes are likely
// to miss those, and an output cannot.
func badBlocks() string {
	const stretch, good, block = 2048, 2000, 8 // in sectors
	var table strings.Builder
	for at := 0; at < diskBytes/512; at += stretch {
		fmt.Fprintf(&table, "%d %d linear /dev/disk/live %[1]d\n", at, good)
		fmt.Fprintf(&table, "%d %d error\n", at+good, block)
		fmt.Fprintf(&table, "%d %d linear /dev/disk/live %[1]d\n", at+good+block, stretch-good-block)
	}
	return table.String()
}

// TestAWriteErrorFailsAJobWhichThenResumes has a disk that fails every write, which stops its file system, and one with
// bad blocks, of which a warm job learns only if it asks.
func TestAWriteErrorFailsAJobWhichThenResumes(t *testing.T) {
	mountStacks(t)
	guest.run(t, fmt.Sprintf(`
		cp /input /mnt/nvme/sound
		echo '0 %d linear /dev/disk/live 0' >/tmp/working
		echo '0 %[1]d flakey /dev/disk/live 0 0 3600 1 error_writes' >/tmp/flakey
		echo '%s' >/tmp/bad-blocks`, diskBytes/512, badBlocks()))
	load := func(table string) string {
		return "dmsetup load faulty /tmp/" + table + "; dmsetup resume --nolockfs faulty\n"
	}
	for _, fs := range makeFileSystem {
		t.Run(fs.kind, func(t *testing.T) {
			unmountAtEnd(t)
			mount := "mount -t " + fs.kind + " /dev/mapper/faulty /mnt/faulty\n"
			remount := "\numount /mnt/faulty\n" + mount
			guest.run(t, "mkdir -p /mnt/faulty\n"+fs.command+" /dev/disk/live\n"+
				"dmsetup create faulty /tmp/working\n"+mount)
			for i, c := range []struct{ table, flags string }{
				{"bad-blocks", ""}, {"bad-blocks", "--cold"}, {"flakey", ""},
			} {
				path := fmt.Sprint("/mnt/faulty/out", i)
				sort := fmt.Sprintf("dsort sort /mnt/nvme/sound -o %s --state /tmp/job-%s-%d %s"+patient,
					path, fs.kind, i, c.flags)
				output, status := guest.try(t, "sync\n"+load(c.table)+sort)
				t.Log(output)
				if status != 1 || !strings.Contains(output, "/mnt/faulty") {
					t.Fatalf("%+v: exit status %d", c, status)
				}
				guest.run(t, load("working")+remount+"[ ! -e "+path+" ]\n"+sort+remount)
				checkSorted(t, path)
			}
		})
	}
}
