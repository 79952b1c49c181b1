//go:build linux

package testhosts

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Network is one of the cluster's networks, named by every host's interface on it.
type Network string

const (
	// First carries the hosts' names, ssh and Slurm. It has IPv6 too.
	First Network = "eth0"
	// Second exists if Options asks for it.
	Second Network = "eth1"

	// FirstCIDR and SecondCIDR are the networks' IPv4 prefixes.
	FirstCIDR  = "10.71.0.0/24"
	SecondCIDR = "10.72.0.0/24"

	maxHosts = 200
)

// Options describes a cluster.
type Options struct {
	Hosts         int
	SecondNetwork bool
	// Rate limits each host's link to the first network, in bits per second each way. Zero is no limit.
	Rate int64
	// MTU is that of every link; 1500 if zero.
	MTU int
	// SharedHome gives all hosts one home directory.
	SharedHome bool
	// Dir is where the cluster makes its directory; the system's temporary directory if empty.
	Dir string
}

// Cluster is a set of hosts named node1, node2, ... Close it when done.
type Cluster struct {
	Hosts []*Host
	// Dir holds the hosts' directories, and is seen by all of them.
	Dir string

	options Options
	bridges *namespace
	undo    []func() error
}

// New makes the hosts and their networks.
func New(options Options) (*Cluster, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("test hosts need root")
	}
	if options.Hosts < 1 || options.Hosts > maxHosts {
		return nil, fmt.Errorf("a cluster has 1 to %d hosts, not %d", maxHosts, options.Hosts)
	}
	if options.MTU == 0 {
		options.MTU = 1500
	}
	c := &Cluster{options: options}
	if err := c.build(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) build() error {
	parent, err := filepath.Abs(c.options.Dir)
	if err != nil {
		return err
	}
	if c.options.Dir == "" {
		parent = os.TempDir()
	}
	if c.Dir, err = os.MkdirTemp(parent, "hosts"); err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return os.RemoveAll(c.Dir) })
	if c.bridges, err = newNamespace(); err != nil {
		return err
	}
	for _, network := range c.networks() {
		if err := c.bridges.script(`ip link add "$1" up type bridge mcast_snooping 0`, string(network)); err != nil {
			return err
		}
	}
	names := "127.0.0.1 localhost\n::1 localhost\n"
	for i := range c.options.Hosts {
		h := c.describeHost(byte(i + 1))
		if h.namespace, err = newNamespace(); err != nil {
			return err
		}
		c.Hosts = append(c.Hosts, h)
		names += fmt.Sprintf("%s %s\n", h.Addr, h.Name)
	}
	for _, h := range c.Hosts {
		if err := h.furnish(names); err != nil {
			return err
		}
		if err := h.connect(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) describeHost(number byte) *Host {
	name := fmt.Sprint("node", number)
	h := &Host{
		Name: name, cluster: c,
		Addr: netip.AddrFrom4([4]byte{10, 71, 0, number}), Addr6: netip.AddrFrom16([16]byte{0xfd, 0x71, 15: number}),
		Dir: filepath.Join(c.Dir, name), Home: filepath.Join(c.Dir, name, "home"),
	}
	if c.options.SecondNetwork {
		h.SecondAddr = netip.AddrFrom4([4]byte{10, 72, 0, number})
	}
	if c.options.SharedHome {
		h.Home = filepath.Join(c.Dir, "home")
	}
	return h
}

func (c *Cluster) networks() []Network {
	if c.options.SecondNetwork {
		return []Network{First, Second}
	}
	return []Network{First}
}

// HostList returns the hosts' names as --hosts takes them.
func (c *Cluster) HostList() string {
	names := make([]string, len(c.Hosts))
	for i, h := range c.Hosts {
		names[i] = h.Name
	}
	return strings.Join(names, ",")
}

// Close kills every process on the hosts, and removes the hosts and their files.
func (c *Cluster) Close() (err error) {
	for _, h := range c.Hosts {
		err = errors.Join(err, h.close())
	}
	if c.bridges != nil {
		err = errors.Join(err, c.bridges.close())
	}
	for _, undo := range slices.Backward(c.undo) {
		err = errors.Join(err, undo())
	}
	c.Hosts = nil
	c.bridges = nil
	c.undo = nil
	return err
}
