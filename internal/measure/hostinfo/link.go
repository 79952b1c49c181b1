package hostinfo

import (
	"cmp"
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
func cardOf(root fs.FS, name string) resultfile.Part {
	read := func(file string) string {
		text, _ := fs.ReadFile(root, path.Join(interfacesDir, name, file)) // an interface need not have it
		return strings.TrimSpace(string(text))
	}
	card := resultfile.Part{Name: name}
	for field := range strings.FieldsSeq(read("device/uevent")) {
		if key, value, _ := strings.Cut(field, "="); key == "DRIVER" || key == "PCI_ID" {
			card.Model = strings.TrimSpace(card.Model + " " + value)
			// A bond gives one address to all its members.
			card.Serial = cmp.Or(read("bonding_slave/perm_hwaddr"), read("address"))
		}
	}
	return card
}

// lowerInterfaces returns the interfaces right below a bond, a VLAN or a bridge. The kernel keeps an interface from
// lying below itself.
func lowerInterfaces(root fs.FS, name string) (names []string) {
	entries, _ := fs.ReadDir(root, path.Join(interfacesDir, name)) // an interface that has gone has none
	for _, entry := range entries {
		if lower, isLower := strings.CutPrefix(entry.Name(), "lower_"); isLower {
			names = append(names, lower)
		}
	}
	return names
}

// cardsBelow returns the cards at the bottom of a bond, a VLAN or a bridge.
func cardsBelow(root fs.FS, name string) (cards []resultfile.Part) {
	for _, lower := range lowerInterfaces(root, name) {
		if card := cardOf(root, lower); card.Model != "" {
			cards = append(cards, card)
		} else {
			cards = append(cards, cardsBelow(root, lower)...)
		}
	}
	return cards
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
	for _, lower := range lowerInterfaces(root, name) {
		below += physicalSpeed(root, lower)
	}
	return min(statedSpeed(root, name), below)
}
