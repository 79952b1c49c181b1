package hostinfo

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const interfacesDir = "sys/class/net"

// InterfacesWith returns the interfaces that have some of the addresses.
func InterfacesWith(ips ...netip.Addr) []net.Interface {
	all, _ := net.Interfaces() // a host that will not tell has none
	return slices.DeleteFunc(all, func(i net.Interface) bool {
		addrs, _ := i.Addrs()
		return !slices.ContainsFunc(addrs, func(a net.Addr) bool {
			prefix, err := netip.ParsePrefix(a.String())
			return err == nil && slices.Contains(ips, prefix.Addr())
		})
	})
}

// cardOf describes the hardware behind an interface. Linux knows a card's model only by its driver and its PCI ids.
func cardOf(root fs.FS, i net.Interface) resultfile.Part {
	card := resultfile.Part{Name: i.Name}
	events, _ := fs.ReadFile(root, path.Join(interfacesDir, i.Name, "device/uevent")) // a virtual interface has none
	for field := range strings.FieldsSeq(string(events)) {
		if name, value, _ := strings.Cut(field, "="); name == "DRIVER" || name == "PCI_ID" {
			card.Model = strings.TrimSpace(card.Model + " " + value)
			card.Serial = i.HardwareAddr.String()
		}
	}
	return card
}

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
