// Package hostaddr chooses among the network addresses of this host.
package hostaddr

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// address is one address of an interface that is up.
type address struct {
	name    string
	addr    netip.Addr
	running bool
}

func localAddresses() []address {
	var list []address
	interfaces, _ := net.Interfaces() // a host that will not tell has none to offer
	for _, i := range interfaces {
		addrs, _ := i.Addrs()
		for _, a := range addrs {
			prefix, err := netip.ParsePrefix(a.String())
			if err == nil && i.Flags&net.FlagUp != 0 && (!prefix.Addr().Is6() || !prefix.Addr().IsLinkLocalUnicast()) {
				list = append(list, address{i.Name, prefix.Addr(), i.Flags&net.FlagRunning != 0})
			}
		}
	}
	return list
}

// On returns this host's addresses on some networks, each a CIDR prefix or an interface's name. An empty name,
// which an unset shell variable leaves, is ignored. The addresses that were found are returned even with an error.
func On(networks []string) ([]netip.Addr, error) {
	return onNetworks(localAddresses(), networks)
}

func onNetworks(all []address, networks []string) (ips []netip.Addr, failure error) {
	for _, network := range networks {
		switch ip, err := onNetwork(all, network); {
		case network == "":
		case err != nil:
			failure = errors.Join(failure, err)
		case !slices.Contains(ips, ip):
			ips = append(ips, ip)
		}
	}
	return ips, failure
}

// ListenHost returns the host to listen on for peers that come by ips. To have one port on several addresses,
// a process must listen on every interface.
func ListenHost(ips []netip.Addr) string {
	if len(ips) > 1 {
		return ""
	}
	return ips[0].String()
}

// PeerAddress returns the name by which the shuffle knows a worker that has a port on each of ips.
func PeerAddress(ips []netip.Addr, port int) string {
	addresses := make([]string, len(ips))
	for i, ip := range ips {
		addresses[i] = netip.AddrPortFrom(ip, uint16(port)).String()
	}
	return strings.Join(addresses, ",")
}

func onNetwork(all []address, network string) (netip.Addr, error) {
	prefix, _ := netip.ParsePrefix(network) // an invalid prefix contains no address
	var matches []address
	var names []string
	for _, a := range all {
		if a.name == network || prefix.Contains(a.addr) {
			matches = append(matches, a)
		}
		names = append(names, fmt.Sprintf("%s (%s)", a.name, a.addr))
	}
	if len(matches) == 0 {
		return netip.Addr{}, fmt.Errorf("no address of this host is on --network %s; it has %s",
			network, strings.Join(names, ", "))
	}
	return best(matches, ""), nil
}

// Public returns the address by which other hosts most likely reach this one. It never goes by the
// host's name, which often resolves to loopback.
func Public() netip.Addr { return best(localAddresses(), defaultInterface()) }

// All returns all of this host's addresses, ranked as Public ranks them.
func All() (ranked []netip.Addr) {
	list := localAddresses()
	defaultName := defaultInterface()
	for len(list) > 0 {
		next := best(list, defaultName)
		ranked = append(ranked, next)
		list = slices.DeleteFunc(list, func(a address) bool { return a.addr == next })
	}
	return ranked
}

// virtualPrefixes start the names of bridges that lead only to containers and virtual machines.
var virtualPrefixes = []string{
	"docker", "br-", "virbr", "cni", "flannel", "podman", "lxcbr", "lxdbr", "vboxnet", "vmnet",
}

func best(list []address, defaultName string) netip.Addr {
	if len(list) == 0 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	// Each flaw outweighs all that follow it.
	flaws := func(a address) (sum int) {
		virtual := slices.ContainsFunc(virtualPrefixes, func(p string) bool { return strings.HasPrefix(a.name, p) })
		for _, flawed := range []bool{
			a.addr.IsLoopback(), a.addr.IsLinkLocalUnicast(), a.name != defaultName, virtual, !a.running, a.addr.Is6(),
		} {
			sum *= 2
			if flawed {
				sum++
			}
		}
		return sum
	}
	return slices.MinFunc(list, func(a, b address) int { return cmp.Compare(flaws(a), flaws(b)) }).addr
}

// defaultInterface returns the interface of the default route, where the system tells.
func defaultInterface() string {
	table, _ := os.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return fields[0]
		}
	}
	return ""
}
