package hostinfo

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const interfacesDir = "sys/class/net"

// statedSpeed returns an interface's bits per second, or zero if it does not say.
func statedSpeed(root fs.FS, name string) int64 {
	var megabits int64
	if text, err := fs.ReadFile(root, path.Join(interfacesDir, name, "speed")); err == nil {
		_, _ = fmt.Sscan(string(text), &megabits)
	}
	return max(megabits, 0) * 1_000_000
}

// emulatedDrivers belong to the devices of virtual machines, which state a speed that no wire sets.
var emulatedDrivers = []string{"virtio_net", "vmxnet3", "hv_netvsc", "vif"}

// physicalSpeed is statedSpeed for an interface that has hardware behind it, and zero for any other, such as a veth.
// A bond, a VLAN or a bridge has the speed of the hardware below it at most.
func physicalSpeed(root fs.FS, name string) int64 {
	dir := path.Join(interfacesDir, name)
	if device, err := fs.ReadFile(root, path.Join(dir, "device/uevent")); err == nil {
		fields := strings.Fields(string(device))
		if !slices.ContainsFunc(emulatedDrivers, func(d string) bool { return slices.Contains(fields, "DRIVER="+d) }) {
			return statedSpeed(root, name)
		}
	}
	var below int64
	entries, _ := fs.ReadDir(root, dir) // the kernel keeps interfaces from lying below themselves
	for _, entry := range entries {
		if lower, isLower := strings.CutPrefix(entry.Name(), "lower_"); isLower {
			below += physicalSpeed(root, lower)
		}
	}
	return min(statedSpeed(root, name), below)
}
