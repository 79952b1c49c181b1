//go:build linux

package testhosts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// LimitCPU lets the host's processes use a percentage of one core between them.
// Like the other limits, it fails with errors.ErrUnsupported on a machine without version 1 cgroups.
func (h *Host) LimitCPU(percent int) error {
	return h.limit("cpu", "cpu.cfs_quota_us", fmt.Sprint(percent*1000))
}

// LimitToOneCore confines the host's processes to one core, as a container's cpuset does.
func (h *Host) LimitToOneCore() error { return h.Pin(0) }

// Pin confines the host's processes to the nth of the cores that the caller may use, counted from zero.
func (h *Host) Pin(nth int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	if nth >= allowed.Count() {
		return fmt.Errorf("%s needs a machine with %d cores, and this one has %d", h.Name, nth+1, allowed.Count())
	}
	var cores []int
	for core := 0; len(cores) <= nth; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return h.limit("cpuset", "cpuset.mems", "0", "cpuset.cpus", fmt.Sprint(cores[nth]))
}

// ShareOfDisk mounts a directory of the machine's own disk on dir, which the host's processes read and write at rate
// bytes per second. Only this host sees its files there. It costs less CPU time than the loop device of SlowDisk.
func (h *Host) ShareOfDisk(dir string, rate int64) error {
	if err := h.Script(`mkdir -p "$1"; mount --bind "$(mktemp -d -p "$2")" "$1"`, dir, h.Dir); err != nil {
		return err
	}
	return h.LimitDisk(dir, rate, rate)
}

// SlowDisk mounts a disk of size bytes on dir, which the host's processes read and write at rate
// bytes per second. Only this host sees its files.
func (h *Host) SlowDisk(dir string, size, rate int64) error {
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	if err := h.Script(`
		mkdir -p "$1"; image=$(mktemp -p "$3"); truncate -s "$2" "$image"
		mkfs.ext4 -q -m 0 -O ^has_journal "$image"
		mount -o loop,noinit_itable "$image" "$1"
		rmdir "$1/lost+found"`, dir, fmt.Sprint(size), h.Dir); err != nil {
		return err
	}
	return h.LimitDisk(dir, rate, rate)
}

// LimitDisk sets the bytes per second at which the host's processes read and write the disk at dir. Zero is no limit.
func (h *Host) LimitDisk(dir string, read, write int64) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(h.Path(dir), &stat); err != nil {
		return err
	}
	device := fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	// The kernel throttles only whole disks. In sysfs a partition's directory lies within its disk's.
	if whole, err := os.ReadFile("/sys/dev/block/" + device + "/../dev"); err == nil {
		device = strings.TrimSpace(string(whole))
	}
	rule := func(rate int64) string { return fmt.Sprintf("%s %d", device, rate) }
	return h.limit("blkio", "blkio.throttle.read_bps_device", rule(read), "blkio.throttle.write_bps_device",
		rule(write))
}

// limit puts the host's present and future processes in its cgroup; settings are pairs of file and value.
func (h *Host) limit(controller string, settings ...string) error {
	parent, err := ownCgroup(controller)
	if err != nil {
		return err
	}
	// Below the caller's own, whatever limits the caller still holds.
	group := filepath.Join(parent, "dsort-test-"+filepath.Base(h.cluster.Dir)+"-"+h.Name)
	members := filepath.Join(group, "cgroup.procs")
	if !slices.Contains(h.cgroups, members) {
		if err := os.Mkdir(group, 0o700); err != nil {
			return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
		}
		remove := func() error { return os.Remove(group) }
		h.cluster.undo = append(h.cluster.undo, func() error { return eventually(remove) })
		h.cgroups = append(h.cgroups, members)
	}
	for i := 0; i < len(settings); i += 2 {
		if err := os.WriteFile(filepath.Join(group, settings[i]), []byte(settings[i+1]), 0); err != nil {
			return err
		}
	}
	present, err := h.Processes()
	for _, p := range present {
		if err := os.WriteFile(members, fmt.Append(nil, p.PID), 0); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return err
}

func ownCgroup(controller string) (string, error) {
	table, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && strings.Contains(","+fields[1]+",", ","+controller+",") {
			return filepath.Join("/sys/fs/cgroup", controller, fields[2]), nil
		}
	}
	return "", fmt.Errorf("%w: no version 1 cgroup controls %s", errors.ErrUnsupported, controller)
}
