package bench

import (
	"io"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/mem"
)

// Kube says how to run in Kubernetes, through the system's kubectl. The zero value takes the current context and its
// namespace. Options.Memory and Options.Threads set the pods' requests and limits.
type Kube struct {
	// These are --kube-context, --kube-namespace, --kube-template, --image and --kube-volume.
	Context, Namespace, Template, Image string
	Volumes                             []string
}

// WriteManifests writes what a benchmark with these options would create in Kubernetes, without touching the cluster.
func (o Options) WriteManifests(w io.Writer) error {
	if err := o.Check(); err != nil || o.Kube == nil {
		return err
	}
	o = o.withDefaults()
	site := o.site()
	o.requestRoom(site.Kube)
	manifests, err := site.Manifests(slices.Max(o.Sweep.Workers))
	if err == nil {
		_, err = w.Write(manifests)
	}
	return err
}

// pods describes pods that fit every trial.
func (o *Options) pods() *kube.Options {
	if o.Kube == nil {
		return nil
	}
	return &kube.Options{
		Context: o.Kube.Context, Namespace: o.Kube.Namespace, Template: o.Kube.Template, Image: o.Kube.Image,
		Volumes: o.Kube.Volumes,
		Memory:  slices.Max(listOr(o.Sweep.Memory, 0)), Threads: slices.Max(listOr(o.Sweep.Threads, 0)),
	}
}

// requestRoom has the pods, if any, request the room that the trials take. The options must have been checked, and have
// their defaults.
func (o *Options) requestRoom(pods *kube.Options) {
	if pods == nil {
		return
	}
	need := roomNeeded(sweep(o, nil), func(int) (int, mem.Budget) {
		return 1, mem.Budget{Memory: kube.DefaultMemory, Threads: 1}
	})
	pods.Needs = []disk.Need{{Dirs: listOr(o.Tmp, o.Dirs...), Bytes: need.runs}}
	if o.Store == "" {
		pods.Needs = append(pods.Needs, disk.Need{Dirs: o.Dirs, Bytes: need.data})
	}
}

// dirs returns Dirs, or their default.
func (o *Options) dirs() []string {
	if o.Kube != nil {
		return listOr(o.Dirs, o.pods().Disks()...)
	}
	return listOr(o.Dirs, ".")
}

// flags returns the command line for the same pods.
func (k *Kube) flags() []string {
	flags := append([]string{"--kube"}, cluster.Flags("--kube-volume", k.Volumes)...)
	for _, pair := range [][]string{
		{"--kube-context", k.Context}, {"--kube-namespace", k.Namespace}, {"--kube-template", k.Template},
		{"--image", k.Image},
	} {
		if pair[1] != "" {
			flags = append(flags, pair...)
		}
	}
	return flags
}
