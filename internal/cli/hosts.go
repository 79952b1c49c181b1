package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/launch/kube"
)

// launcherFlags say where a command starts its workers. The help groups them, and a resumed job may change them.
var launcherFlags = []string{"hosts", "slurm", "kube", "remote-binary"}

// kubeFlags mean nothing without --kube.
var kubeFlags = []string{"kube-context", "kube-namespace", "kube-volume", "kube-template", "image", "dry-run"}

// Hosts is where a command starts its workers, if not on this host.
type Hosts struct {
	// DryRun asks for the Kubernetes manifests in place of a job.
	DryRun bool

	flags   *pflag.FlagSet
	lists   []string
	site    cluster.Site
	inKube  bool
	options kube.Options
}

// AddFlags adds --hosts, --slurm, --kube and the flags that go with them.
func (h *Hosts) AddFlags(flags *pflag.FlagSet) {
	h.flags = flags
	flags.Func("hosts", "start workers by ssh on a `LIST` such as node[01-40],other or @FILE", h.addList)
	flags.BoolVar(&h.site.Slurm, "slurm", false, "start workers on the nodes of this Slurm allocation")
	flags.BoolVar(&h.inKube, "kube", false, "start each worker in a pod of the current Kubernetes cluster")
	flags.Var(flagvalue.Paths(&h.site.RemoteBinaries).Local(), "remote-binary",
		"run the build of dsort in `FILE` on hosts of its system and architecture; repeatable")
	o := &h.options
	flags.StringVar(&o.Context, "kube-context", "", "use the kubeconfig context `NAME` (default: the current one)")
	flags.StringVar(&o.Namespace, "kube-namespace", "", "use the namespace `NAME` (default: the context's)")
	flags.StringArrayVar(&o.Volumes, "kube-volume", nil,
		"give each pod a `VOLUME`: emptyDir[:SIZE], hostPath:DIR, class:NAME:SIZE, or claim:NAME, which all "+
			"share at /mnt/NAME; repeatable (default emptyDir)")
	flags.Var(flagvalue.Path(&o.Template).Local(), "kube-template",
		"merge the YAML in `FILE` into each pod")
	flags.StringVar(&o.Image, "image", "",
		"run the pods in `IMAGE`, which needs sh and sha256sum, or must be named dsort and hold this "+
			"version (default "+kube.DefaultImage+")")
	flags.BoolVar(&h.DryRun, "dry-run", false, "print the Kubernetes manifests, and run nothing")
}

func (h *Hosts) addList(list string) (err error) {
	if file, isFile := strings.CutPrefix(list, "@"); isFile {
		file, err = flagvalue.ParsePath(file)
		list = "@" + file
	}
	h.lists = append(h.lists, list)
	return err
}

// Site returns the hosts that the flags name. The caller fills in the site's other fields.
func (h *Hosts) Site() (site cluster.Site, err error) {
	site = h.site
	if site.Hosts, err = hostlist.Parse(h.lists...); err != nil {
		return site, Usagef("--hosts: %w", err)
	}
	if i := slices.IndexFunc(kubeFlags, h.flags.Changed); i >= 0 && !h.inKube {
		return site, Usagef("--%s needs --kube", kubeFlags[i])
	}
	if h.inKube {
		site.Kube = new(h.options)
	}
	return site, nil
}

// PrintManifests answers --dry-run.
func PrintManifests(cmd *cobra.Command, site cluster.Site, workers int) error {
	manifests, err := site.Manifests(workers)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(manifests)
	}
	return err
}
