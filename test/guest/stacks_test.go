//go:build guest && linux

package guest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// stack is a file system and all that lies below it. It is mounted at /mnt/NAME.
type stack struct {
	name, fileSystem string
	// drives are the serial numbers of those that the result must name.
	drives []string
	// counted says that the kernel keeps counts for its device.
	counted bool
	// mount is a script that runs in /mnt, after those of the stacks before it.
	mount string
}

var stacks = []stack{
	{"nvme", "ext4", []string{"plain"}, true, `
		mkfs.ext4 -q /dev/disk/plain
		mount -t ext4 $(realpath /dev/disk/plain) nvme`},
	{"multipath", "ext4", []string{multipathDisk}, true, `
		mkfs.ext4 -q /dev/disk/multipath
		mount -t ext4 $(realpath /dev/disk/multipath) multipath`},
	{"raid", "xfs", []string{"raid-a", "raid-b"}, true, `
		mdadm --create /dev/md0 --run --level 0 --raid-devices 2 /dev/disk/raid-a /dev/disk/raid-b
		mkfs.xfs -q /dev/md0
		mount -t xfs /dev/md0 raid`},
	{"lvm", "ext4", []string{"lvm-a", "lvm-b"}, true, `
		export LVM_SYSTEM_DIR=/tmp
		echo 'activation { udev_sync=0 udev_rules=0 monitoring=0 }' >/tmp/lvm.conf
		lvm vgcreate group $(realpath /dev/disk/lvm-a) $(realpath /dev/disk/lvm-b)
		lvm lvcreate --stripes 2 --size 400M --name data group
		mkfs.ext4 -q /dev/mapper/group-data
		mount -t ext4 /dev/mapper/group-data lvm`},
	{"btrfs", "btrfs", []string{"btrfs-a", "btrfs-b"}, false, `
		mkfs.btrfs -q -d raid0 /dev/disk/btrfs-a /dev/disk/btrfs-b
		mount -t btrfs -o device=/dev/disk/btrfs-b /dev/disk/btrfs-a btrfs`},
	{"overlay", "overlay", []string{"plain"}, false, `
		mkdir /tmp/lower nvme/upper nvme/work
		mount -t overlay -o lowerdir=/tmp/lower,upperdir=/mnt/nvme/upper,workdir=/mnt/nvme/work overlay overlay`},
	// The export is also at /mnt/nfs2, with a cache of its own.
	{"nfs", "nfs4", nil, false, `
		mkdir -p nfs2 nvme/export /etc /var/lib/nfs/v4recovery
		touch /var/lib/nfs/etab /var/lib/nfs/rmtab
		mount -t nfsd nfsd /proc/fs/nfsd
		exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:/mnt/nvme/export
		rpc.mountd -N 3 -p 20048
		rpc.nfsd -N 3 -p 2049 --grace-time 10 2
		for dir in nfs nfs2; do
			mount -t nfs4 -o addr=127.0.0.1,vers=4.2,nosharecache 127.0.0.1:/ $dir
		done`},
}

var stacksAreMounted bool

func mountStacks(t *testing.T) {
	t.Helper()
	if stacksAreMounted {
		return
	}
	for _, s := range stacks {
		guest.run(t, "cd /mnt; mkdir "+s.name+s.mount)
	}
	stacksAreMounted = true
}

// checkDisk fails unless a disk's counts show at least so many bytes each way.
func (s stack) checkDisk(t *testing.T, disk resultfile.Disk, bytes int64) {
	t.Helper()
	read, written := disk.Traffic(disk.DiskCounters)
	if disk.Counted != s.counted || min(read, written) < bytes {
		t.Errorf("%s: got %+v, want counted %v and %d bytes each way", s.name, disk, s.counted, bytes)
	}
}

func TestAColdSortResumesOnEveryStack(t *testing.T) {
	mountStacks(t)
	for _, s := range stacks {
		t.Run(s.name, func(t *testing.T) {
			dir := "/mnt/" + s.name + "/resume"
			guest.run(t, fmt.Sprintf("mkdir %s; cp /input %[1]s/in", dir))
			sort := "cd " + dir + "; dsort sort in -o out/ --cold --state job"
			// The limit has room for the journal, and none for a partition.
			if output, status := guest.try(t, "ulimit -f 100; "+sort+patient); status != 1 {
				t.Fatalf("exit status %d under a limit on files:\n%s", status, output)
			}
			report, trial := measure(t, sort)
			checkSorted(t, dir+"/out")
			disks := trial.Workers[0].Disks
			if !strings.Contains(report, "resuming the job") || !trial.Settings.Cold || len(disks) != 1 {
				t.Fatalf("want a cold job that is resumed on one disk, got %+v and\n%s", disks, report)
			}
			s.checkDisk(t, disks[0], records*recordBytes*9/10)
		})
	}
}

func TestABenchmarkProbesAndNamesEveryStackABondAndTwoNodes(t *testing.T) {
	mountStacks(t)
	guest.run(t, `
		/tools/ip link add team type bond mode balance-rr miimon 100
		for card in eth0 eth1; do /tools/ip link set $card master team; done
		ip addr add 10.9.0.1/24 dev team
		ip link set team up
		until [ "$(cat /sys/class/net/team/speed)" = 2000 ]; do sleep 0.1; done`)
	bench := "dsort bench --size 3MB --workers 2 --cold --transport tcp --network team" + patientWithWorkers
	for _, s := range stacks {
		bench += " --dir /mnt/" + s.name
	}
	report, trial := measure(t, bench)
	t.Log(report)
	for i, w := range trial.Workers {
		other := trial.Workers[1-i]
		if w.NUMANode == nil || w.Host.CoreSet != fmt.Sprint(*w.NUMANode) || w.Host.CoreSet == other.Host.CoreSet {
			t.Errorf("worker %d is on node %v and cores %s", i, w.NUMANode, w.Host.CoreSet)
		}
		cards := []resultfile.Part{
			{Name: "eth0", Model: "e1000 8086:100E", Serial: "52:54:00:00:00:00"},
			{Name: "eth1", Model: "e1000 8086:100E", Serial: "52:54:00:00:00:01"},
		}
		if w.Host.LinkSpeed != 2e9 || !slices.Equal(w.Host.Members, cards) {
			t.Errorf("the bond has %d bits a second over %v", w.Host.LinkSpeed, w.Host.Members)
		}
		limits := w.Probed()
		if limits.NoDevice || len(limits.Disks) != len(stacks) || len(w.Disks) != len(stacks) {
			t.Fatalf("worker %d probed %+v, and used %+v", i, limits, w.Disks)
		}
		for d, s := range stacks {
			s.checkDir(t, w.Dirs[d])
			if rates := limits.Disks[d]; rates.DiskRead <= 0 || rates.DiskWrite <= 0 {
				t.Errorf("%s was probed at %+v", s.name, rates)
			}
		}
	}
	drive := func(serial string) string { return strings.TrimSpace(guest.run(t, "realpath /dev/disk/"+serial)) }
	unwrapped := strings.Join(strings.Fields(report), " ")
	for _, s := range stacks {
		for _, serial := range s.drives {
			if !strings.Contains(unwrapped, drive(serial)) {
				t.Errorf("the report does not name the drive %s of %s", serial, s.name)
			}
		}
	}
	if !strings.Contains(unwrapped, "team over eth0+eth1 2 Gbit/s") {
		t.Error("the report does not name the bond's cards")
	}
}

func (s stack) checkDir(t *testing.T, dir resultfile.Dir) {
	t.Helper()
	var serials []string
	for _, drive := range dir.Drives {
		serials = append(serials, drive.Serial)
	}
	slices.Sort(serials)
	if dir.Mount != "/mnt/"+s.name || dir.FileSystem != s.fileSystem || !slices.Equal(serials, s.drives) {
		t.Errorf("%s is described as %+v", s.name, dir)
	}
}

func TestASortResumesWithinItsCgroup(t *testing.T) {
	mountStacks(t)
	const memory = 200 << 20
	guest.run(t, fmt.Sprintf(`
		cp /input /mnt/nvme/limited
		cd /sys/fs/cgroup
		echo +memory +cpu +io >cgroup.subtree_control
		mkdir -p slice/job
		echo %d >slice/memory.max
		echo 75000 100000 >slice/cpu.max
		drive=$(basename $(realpath /dev/disk/plain))
		echo $(cat /sys/block/$drive/dev) rbps=1000000 wbps=1000000 >slice/io.max`, memory))
	const (
		enter = "echo $$ >/sys/fs/cgroup/slice/job/cgroup.procs\n"
		sort  = "dsort sort /mnt/nvme/limited -o /mnt/nvme/limited.out/ --cold --state /mnt/nvme/limited.job"
	)
	if output, status := guest.try(t, enter+"ulimit -f 100; "+sort+patient); status != 1 {
		t.Fatalf("exit status %d under a limit on files:\n%s", status, output)
	}
	report, trial := measure(t, enter+sort)
	checkSorted(t, "/mnt/nvme/limited.out")
	if !strings.Contains(report, "resuming the job") {
		t.Errorf("the job was not resumed:\n%s", report)
	}
	w := trial.Workers[0]
	if w.Memory != memory/2 || w.Host.UsableMemory != memory || w.Host.CPUQuota != 0.75 {
		t.Errorf("the worker took %d bytes on %+v", w.Memory, w.Host)
	}
	// The throttle takes 6 s for the job's bytes, and a slow host can only add to the wait.
	if w.Disks[0].WaitSeconds < 1 {
		t.Errorf("the throttle does not show in %+v", w.Disks[0])
	}
}
