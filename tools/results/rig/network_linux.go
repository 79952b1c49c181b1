package rig

import (
	"errors"
	"os"

	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/tools/results/harness"
)

var Iproute = &harness.Peer{
	Name:    "iproute2",
	Version: "tc -V | grep -o 'iproute2-[^,]*' | cut -d- -f2",
	Install: harness.RunInstaller,
}

// Network is hosts whose links all have one rate.
type Network struct {
	*testhosts.Cluster
	Megabits int64
}

// NewNetwork makes hosts whose links have no limit if megabits is zero.
func NewNetwork(l *harness.Lab, hosts int, megabits int64) (Network, error) {
	if os.Geteuid() != 0 {
		return Network{}, errors.New("making network namespaces needs root")
	}
	cluster, err := testhosts.New(testhosts.Options{Hosts: hosts, Rate: megabits * 1_000_000, Dir: l.Work})
	if err != nil {
		return Network{}, err
	}
	return Network{cluster, megabits}, nil
}

// Places returns where processes run within the limits that the hosts have now.
func Places(l *harness.Lab, n Network) (places []harness.Place) {
	for _, h := range n.Hosts {
		wrapper := h.Command(l.Ctx, "env", "--chdir", l.Work).Args
		places = append(places, harness.Place{Wrapper: wrapper, Address: h.Addr.String()})
	}
	return places
}
