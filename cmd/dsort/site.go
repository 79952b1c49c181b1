package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/benchmark"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/protocol"
)

// siteFlags say where bench and probe run their workers.
type siteFlags struct {
	benchmark.Site
	hosts     []string
	resources cli.Resources
}

func (s *siteFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.Dirs, "dir", nil, "work in a subdirectory of `DIR` on each host; repeat it for several disks (default .)")
	flags.StringArrayVar(&s.hosts, "hosts", nil, "start workers by ssh on a `LIST` such as node[01-40],other or @FILE")
	flags.BoolVar(&s.Slurm, "slurm", false, "start workers on the nodes of this Slurm allocation")
	cli.NetworkFlag(flags, &s.Network)
	s.resources.AddFlags(flags)
	flags.Var(cli.Timeout(&s.JoinTimeout, protocol.DefaultJoinTimeout), "join-timeout", "how long to wait for the workers, or for a lost one to come back")
	flags.Var(cli.Timeout(&s.WorkerTimeout, protocol.DefaultWorkerTimeout), "worker-timeout", "silence after which a worker counts as lost")
}

func (s *siteFlags) settle() (benchmark.Site, error) {
	site := s.Site
	site.Memory, site.Threads, site.Tmp = int64(s.resources.Memory), s.resources.Threads, s.resources.Tmp
	for _, list := range s.hosts {
		names, err := launch.ParseHosts(list)
		if err != nil {
			return site, cli.Usagef("--hosts: %w", err)
		}
		site.Hosts = append(site.Hosts, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(site.Hosts, name) })...)
	}
	if err := s.resources.Check(); err != nil {
		return site, err
	}
	if err := site.Check(); err != nil {
		return site, cli.Usagef("%w", err)
	}
	return site, nil
}

// list is a flag value that takes items between commas, and may be repeated.
type list[T any] struct {
	items *[]T
	kind  string
	parse func(string) (T, error)
}

func listOf[T any](items *[]T, kind string, parse func(string) (T, error)) pflag.Value {
	return list[T]{items, kind, parse}
}

func (l list[T]) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		item, err := l.parse(field)
		if err != nil {
			return err
		}
		*l.items = append(*l.items, item)
	}
	return nil
}

func (list[T]) String() string { return "" }
func (l list[T]) Type() string { return l.kind + ",..." }

func among[T ~string](choices []T) func(string) (T, error) {
	return func(text string) (T, error) { return cli.Choose(text, choices...) }
}

func parseWorkers(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a number of workers", text)
	}
	return n, nil
}
