package meter

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := fstest.MapFS{"proc/self": {Mode: fs.ModeSymlink, Data: []byte("7")}}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, root); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestKernelCounters(t *testing.T) {
	k := kernelAt(tree(t, map[string]string{
		"proc/7/statm":  "9 3 1 1 0 1 0",
		"proc/7/status": "Name:\tdsort\nCpus_allowed_list:\t0,2-3\nMems_allowed:\t1",
		"proc/stat": "cpu  999 0 0 0\ncpu0 1 2 3 900 900 4 5 6 0 0\ncpu1 900 0 0 0 0 0 0 0\n" +
			"cpu2 100 0 0 0 0 0 0 0\ncpu3 0 0 79 0 0 0 0 0\nintr 5",
		"sys/class/net/eth0/statistics/rx_bytes": "10",
		"sys/class/net/eth1/statistics/rx_bytes": "20",
		"sys/class/net/eth1/statistics/tx_bytes": "5",
		"sys/dev/block/259:1/stat":               "  9 9 2 9 9 9 4 9 9 1500 9",
	}))
	if in, out := k.Link("eth0+eth1"); k.BusySeconds() != 2 || in != 30 || out != 5 {
		t.Errorf("%v busy seconds, %d bytes in and %d out", k.BusySeconds(), in, out)
	}
	if got := k.Resident(); got != int64(3*os.Getpagesize()) {
		t.Errorf("%d bytes are resident, want three pages", got)
	}
	want := DiskCounters{DeviceRead: 1024, DeviceWritten: 2048, BusySeconds: 1.5}
	if got, counted := k.Disk(unix.Mkdev(259, 1)); got != want || !counted {
		t.Errorf("got %+v", got)
	}
	if _, counted := k.Disk(unix.Mkdev(0, 40)); counted || k.Joules() != 0 {
		t.Error("what is not there was counted")
	}
}

func TestADeviceWhoseCountersDoNotRunIsCountedByItsPathsOrNotAtAll(t *testing.T) {
	const idle, used = "0 0 0 0 0 0 0 0 0 0 0", "9 9 2 9 9 9 4 9 9 1500 9"
	files := map[string]string{
		"sys/block/nvme1c1n1/stat": used, "sys/block/nvme1c2n1/stat": used,
		"sys/block/nvme1c1n11/stat": used, "sys/block/nvme11c3n1/stat": used,
	}
	for minor, device := range []map[string]string{
		{"stat": idle, "uevent": "MAJOR=259\nDEVNAME=nvme1n1\nDEVTYPE=disk"},
		{"stat": idle, "uevent": "DEVNAME=nvme1n1p1", "partition": "1"},
		{"stat": idle, "uevent": "DEVNAME=nvme2n1"},
		{"stat": used, "queue/iostats": "0", "mq/0/nr_tags": "1023"},
		{"stat": used, "queue/iostats": "0"},
	} {
		for name, text := range device {
			files[fmt.Sprintf("sys/dev/block/259:%d/%s", minor, name)] = text
		}
	}
	k := kernelAt(tree(t, files))
	for minor, want := range []DiskCounters{
		{DeviceRead: 2048, DeviceWritten: 4096, BusySeconds: 1.5}, {}, {}, {},
		{DeviceRead: 1024, DeviceWritten: 2048, BusySeconds: 1.5},
	} {
		if got, counted := k.Disk(unix.Mkdev(259, uint32(minor))); got != want || counted != (want != DiskCounters{}) {
			t.Errorf("device %d: got %+v, %v", minor, got, counted)
		}
	}
}

func TestThreadActivityLeavesOutAThreadThatIsHeldBack(t *testing.T) {
	const status = "voluntary_ctxt_switches:\t3\nnonvoluntary_ctxt_switches:\t4"
	k := kernelAt(tree(t, map[string]string{
		"proc/7/task/8/status": status, "proc/7/task/8/schedstat": "100 5 1",
		"proc/7/task/9/status": status, "proc/7/task/9/wchan": "balance_dirty_pages",
	}))
	if running, held := k.ThreadActivity(8), k.ThreadActivity(9); running != 107 || held != 0 {
		t.Errorf("got %d for a running thread, and %d for one that is held back", running, held)
	}
}

func TestJoulesOfPackagesAndMemoryOutlastAFullCounter(t *testing.T) {
	const dir = "sys/class/powercap/intel-rapl:"
	files := map[string]string{}
	for zone, name := range map[string]string{"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"} {
		files[dir+zone+"/name"], files[dir+zone+"/energy_uj"] = name, "9000000"
		files[dir+zone+"/max_energy_range_uj"] = "10000000"
	}
	root := tree(t, files)
	k := kernelAt(root)
	for zone, now := range map[string]string{"0": "2000000", "0:0": "9900000", "0:1": "9500000", "1": "9900000"} {
		if err := os.WriteFile(filepath.Join(root, dir+zone, "energy_uj"), []byte(now), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if first, again := k.Joules(), k.Joules(); first != 3.5 || again != 3.5 {
		t.Errorf("got %v J, and then %v", first, again)
	}
}

// BenchmarkKernel reads what a worker with 8 disks does for each status.
func BenchmarkKernel(b *testing.B) {
	var stat unix.Stat_t
	if err := unix.Stat(".", &stat); err != nil {
		b.Fatal(err)
	}
	for k := NewKernel(); b.Loop(); {
		_, _, _ = Process(), k.Resident(), k.BusySeconds()+k.Joules()
		k.Link("lo")
		for range 8 {
			k.Disk(uint64(stat.Dev)) //nolint:unconvert // It is narrower on macOS.
		}
	}
}
