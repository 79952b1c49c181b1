//go:build linux

package testhosts

import (
	"errors"
	"fmt"
	"os"
)

func (h *Host) connect() error {
	c := h.cluster
	for i, network := range c.networks() {
		// Low indexes stay free, for interfaces that a test wants listed first.
		err := h.Script(`ip link add "$1" index "$2" mtu "$3" type veth peer name "$4" mtu "$3" netns "$5"`,
			string(network), fmt.Sprint(1000+i), fmt.Sprint(c.options.MTU), h.port(network), c.bridges.pid())
		if err != nil {
			return err
		}
		if err := c.bridges.script(`ip link set "$1" master "$2" up`, h.port(network), string(network)); err != nil {
			return err
		}
	}
	err := h.Script(`
		ip link set lo up
		ip address add "$1/24" dev eth0
		ip address add "$2/64" dev eth0 nodad
		ip link set eth0 up`, h.Addr.String(), h.Addr6.String())
	if err == nil && h.SecondAddr.IsValid() {
		err = h.Script(`ip address add "$1/24" dev eth1; ip link set eth1 up`, h.SecondAddr.String())
	}
	// The kernel takes up to a second to notice a carrier.
	for _, network := range c.networks() {
		if err == nil {
			err = eventually(func() error {
				return errors.Join(h.Script(`ip link show "$1" | grep -q 'state UP'`, string(network)),
					c.bridges.script(forwardingScript, h.port(network)))
			})
		}
	}
	if err == nil && c.options.Rate > 0 {
		err = h.Shape(First, c.options.Rate)
	}
	return err
}

// port names the bridge's end of the host's link.
func (h *Host) port(network Network) string { return h.Name + "-" + string(network) }

// Shape limits the host's link to a network to so many bits per second, in each direction.
func (h *Host) Shape(network Network, rate int64) error {
	return errors.Join(h.ShapeSending(network, rate), h.ShapeReceiving(network, rate))
}

const shapeScript = `tc qdisc replace dev "$1" root tbf rate "$2"bit burst 256k latency 20ms`

// ShapeSending is Shape for what the host sends.
func (h *Host) ShapeSending(network Network, rate int64) error {
	return h.Script(shapeScript, string(network), fmt.Sprint(rate))
}

// ShapeReceiving is Shape for what the host receives.
func (h *Host) ShapeReceiving(network Network, rate int64) error {
	return h.cluster.bridges.script(shapeScript, h.port(network), fmt.Sprint(rate))
}

// Rack moves some hosts of the first network to a switch of their own, whose uplink carries so many bits per second in
// each direction.
func (c *Cluster) Rack(rate int64, hosts ...*Host) error {
	rack := "rack-" + hosts[0].Name
	err := c.bridges.script(`
		ip link add "$1" up type bridge mcast_snooping 0
		ip link add "$1-a" mtu "$3" type veth peer name "$1-b" mtu "$3"
		ip link set "$1-a" master "$1" up
		ip link set "$1-b" master "$2" up`, rack, string(First), fmt.Sprint(c.options.MTU))
	ports := []string{rack + "-a", rack + "-b"}
	for _, port := range ports {
		err = errors.Join(err, c.bridges.script(shapeScript, port, fmt.Sprint(rate)))
	}
	for _, h := range hosts {
		ports = append(ports, h.port(First))
		err = errors.Join(err, c.bridges.script(`ip link set "$1" master "$2"`, h.port(First), rack))
	}
	for i := 0; i < len(ports) && err == nil; i++ {
		err = eventually(func() error { return c.bridges.script(forwardingScript, ports[i]) })
	}
	return err
}

const forwardingScript = `bridge link show dev "$1" | grep -q forwarding`

// Unshape ends what Shape has begun.
func (h *Host) Unshape(network Network) error {
	const unshape = `tc qdisc delete dev "$1" root`
	return errors.Join(h.Script(unshape, string(network)), h.cluster.bridges.script(unshape, h.port(network)))
}

// ShapePath limits what the host sends to one other on the first network, in bits per second. It takes the place
// of Shape for what the host sends, with link as the limit on all of that.
func (h *Host) ShapePath(to *Host, path, link int64) error {
	return h.Script(`
		tc qdisc replace dev eth0 root handle 1: htb default 2
		tc class add dev eth0 parent 1: classid 1:1 htb rate "$3"bit burst 64k cburst 64k quantum 1514
		tc class add dev eth0 parent 1:1 classid 1:2 htb rate 8kbit ceil "$3"bit cburst 64k quantum 1514
		tc class add dev eth0 parent 1:1 classid 1:3 htb rate "$2"bit burst 64k cburst 64k quantum 1514
		tc qdisc add dev eth0 parent 1:2 bfifo limit 384k
		tc qdisc add dev eth0 parent 1:3 bfifo limit 128k
		tc filter add dev eth0 parent 1: protocol ip u32 match ip dst "$1" flowid 1:3`,
		to.Addr.String(), fmt.Sprint(path), fmt.Sprint(link))
}

// Sent returns the bytes that the host has sent on a network.
func (h *Host) Sent(network Network) (bytes int64, err error) {
	text, err := os.ReadFile(h.Path("/sys/class/net/" + string(network) + "/statistics/tx_bytes"))
	if err == nil {
		_, err = fmt.Sscan(string(text), &bytes)
	}
	return bytes, err
}

// Lose drops a share of the packets that reach the host, at random.
func (h *Host) Lose(percent int) error {
	return h.drop(fmt.Sprintf("numgen random mod 100 < %d", percent))
}

// LoseSent drops a share of the packets that the host sends to others, at random.
func (h *Host) LoseSent(percent int) (err error) {
	for _, other := range h.cluster.Hosts {
		err = errors.Join(err, other.drop(fmt.Sprintf("ip saddr %s numgen random mod 100 < %d", h.Addr, percent)))
	}
	return err
}

// BlockTCP silently refuses all connections to the host but those of ssh, as a firewall does by default.
func (h *Host) BlockTCP() error { return h.drop("tcp flags == syn tcp dport != 22") }

// LoseLarge silently drops the packets of over so many bytes that reach the host, as a switch port with a small MTU
// does. It spares those of ssh, as if they took another network.
func (h *Host) LoseLarge(bytes int) error {
	return h.drop(fmt.Sprintf("meta length > %d th sport > 22 th dport > 22", bytes))
}

// BlockUDP silently drops the UDP packets that reach the host, as a firewall does.
func (h *Host) BlockUDP() error { return h.drop("meta l4proto udp") }

// BlockPort silently drops the TCP and UDP packets that reach the host from or for a port.
func (h *Host) BlockPort(port int) error {
	return errors.Join(h.drop(fmt.Sprint("th sport ", port)), h.drop(fmt.Sprint("th dport ", port)))
}

// Ration lets so many bytes reach the host from a port, and silently drops all that follow.
func (h *Host) Ration(port int, bytes int64) error {
	return h.drop(fmt.Sprintf("th sport %d quota over %d bytes", port, bytes))
}

// Hide leaves the host no route to anything but one other on the first network, and the rest none to it.
// Not even that one can connect to it.
func (h *Host) Hide(gateway *Host) (err error) {
	for _, other := range h.cluster.Hosts {
		if other != h && other != gateway {
			const cut = `ip route add unreachable "$1"; ip route add unreachable "$2"`
			err = errors.Join(err, h.Script(cut, other.Addr.String(), other.Addr6.String()),
				other.Script(cut, h.Addr.String(), h.Addr6.String()))
		}
	}
	return errors.Join(err, h.drop("tcp flags == syn"))
}

// Partition silently drops everything between this host and the others, until the cluster heals.
func (h *Host) Partition(others ...*Host) (err error) {
	for _, other := range others {
		err = errors.Join(err, h.dropFrom(other), other.dropFrom(h))
	}
	return err
}

func (h *Host) dropFrom(other *Host) error {
	err := errors.Join(h.drop("ip saddr "+other.Addr.String()), h.drop("ip6 saddr "+other.Addr6.String()))
	if other.SecondAddr.IsValid() {
		err = errors.Join(err, h.drop("ip saddr "+other.SecondAddr.String()))
	}
	return err
}

func (h *Host) drop(match string) error {
	return h.Script(`nft "add table inet faults
		add chain inet faults arrivals { type filter hook input priority 0; }
		add rule inet faults arrivals iifname != lo $1 counter drop"`, match)
}

// HasDropped reports whether Lose, BlockUDP or Partition has cost the host a packet since it last healed.
func (h *Host) HasDropped() bool {
	return h.Script(`nft list ruleset | grep -q 'counter packets [1-9]'`) == nil
}

// Heal ends every loss, block and partition.
func (c *Cluster) Heal() (err error) {
	for _, h := range c.Hosts {
		err = errors.Join(err, h.Script("nft flush ruleset"))
	}
	return err
}
