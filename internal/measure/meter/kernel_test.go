package meter

import (
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func tree(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestKernelCounters(t *testing.T) {
	k := kernelAt(tree(map[string]string{
		"proc/self/status": "Name:\tdsort\nCpus_allowed_list:\t0,2-3\nMems_allowed:\t1",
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
	want := DiskCounters{DeviceRead: 1024, DeviceWritten: 2048, BusySeconds: 1.5}
	if got, counted := k.Disk(unix.Mkdev(259, 1)); got != want || !counted {
		t.Errorf("got %+v", got)
	}
	if _, counted := k.Disk(unix.Mkdev(0, 40)); counted || k.Joules() != 0 {
		t.Error("what is not there was counted")
	}
}

func TestJoulesOfPackagesAndMemoryOutlastAFullCounter(t *testing.T) {
	const dir = "sys/class/powercap/intel-rapl:"
	files := map[string]string{}
	for zone, name := range map[string]string{"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"} {
		files[dir+zone+"/name"], files[dir+zone+"/energy_uj"] = name, "9000000"
		files[dir+zone+"/max_energy_range_uj"] = "10000000"
	}
	root := tree(files)
	k := kernelAt(root)
	for zone, now := range map[string]string{"0": "2000000", "0:0": "9900000", "0:1": "9500000", "1": "9900000"} {
		root[dir+zone+"/energy_uj"].Data = []byte(now)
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
