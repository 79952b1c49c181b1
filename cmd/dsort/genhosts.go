package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/generation"
	"github.com/dsort/dsort/internal/launch/cluster"
)

// addHosts lets the command generate on a cluster.
func (g *genFlags) addHosts(cmd *cobra.Command) {
	g.hosts.addFlags(cmd.Flags())
	cmd.Args = cli.Arguments(2, math.MaxInt)
	cmd.Long += "\nWith --hosts, --slurm or --kube, each host writes its share over one or more directories PATH,\n" +
		"which may be patterns or prefixes in a store. The count and the checksum go to standard output."
	cmd.Example += "\n  dsort gen --hosts 'node[01-40]' 10TB '/mnt/nvme*/in'"
}

func (g *genFlags) runOnHosts(cmd *cobra.Command, dirs []string) error {
	inStore := location.IsObject(dirs[0])
	if slices.ContainsFunc(dirs, func(dir string) bool { return location.IsObject(dir) != inStore }) {
		return cli.Usagef("name either directories or prefixes in a store, not both")
	}
	for _, dir := range dirs {
		if err := location.CheckOutputPath(dir); err != nil {
			return err
		}
	}
	if g.hosts.DryRun {
		return cli.PrintManifests(cmd, g.hosts.site, g.hosts.pods)
	}
	force, err := cmd.Flags().GetBool("force")
	if err != nil {
		return err
	}
	if !inStore {
		g.hosts.site.Dirs = dirs
		g.hosts.site.DirFlag = "directory"
	}
	var checksum gensort.Checksum
	err = g.hosts.run(cmd, func(agents *cluster.Cluster) (err error) {
		request := generation.Request{GenerateOptions: g.GenerateOptions, Files: g.files, Force: force}
		for i, agent := range agents.Agents {
			host := generation.Host{Dirs: agent.Data}
			_, host.Budget = agents.Share(i, len(agents.Agents))
			if inStore {
				host.Dirs.Paths = dirs
			}
			request.Hosts = append(request.Hosts, host)
		}
		g.hosts.showProgress(cmd.ErrOrStderr(), "generate", g.Count*int64(g.RecordSize))
		checksum, err = generation.OnCluster(cmd.Context(), agents, request)
		return err
	})
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Records: %d\nChecksum: %v\n", g.Count, checksum)
	}
	if err == nil && g.checksum {
		_, err = fmt.Fprintln(cmd.ErrOrStderr(), checksum)
	}
	return err
}
