package cli

import (
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/launch"
)

// Hosts is where a command starts its workers, if not on this host.
type Hosts struct {
	lists []string
	Slurm bool
}

// AddFlags adds --hosts and --slurm.
func (h *Hosts) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&h.lists, "hosts", nil, "start workers by ssh on a `LIST` such as node[01-40],other or @FILE")
	flags.BoolVar(&h.Slurm, "slurm", false, "start workers on the nodes of this Slurm allocation")
}

// Names returns the hosts that --hosts names.
func (h *Hosts) Names() ([]string, error) {
	names, err := launch.ParseHosts(h.lists...)
	if err != nil {
		return nil, Usagef("--hosts: %w", err)
	}
	return names, nil
}
