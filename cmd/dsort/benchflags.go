package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// benchFlags are the flags that bench, probe and accept share.
type benchFlags struct {
	options   bench.Options
	hosts     cli.Hosts
	resources cli.Resources
	results   cli.Results
	minimums  []acceptance.Minimum
	page      page
	// isLocal says that all workers run on this host. It is set by settle.
	isLocal bool
}

func (b *benchFlags) addFlags(flags *pflag.FlagSet) {
	o := &b.options
	b.results.AddFlags(flags)
	flags.Var(flagvalue.Paths(&o.Dirs).Local(), "dir",
		"work in `DIR` on each host; for several disks, repeat it or give a pattern like '/mnt/nvme*' (default .)")
	b.resources.AddFlags(flags)
	flags.Lookup("tmp").Usage = "keep runs in `DIR`; repeat it for several disks " +
		"(default: each --dir, or $TMPDIR where a cluster shares an --input)"
	b.hosts.AddFlags(flags)
	cli.NetworkFlag(flags, &o.Networks)
	requireFlag(flags, &b.minimums)
	cli.TimeoutFlags(flags, &o.JoinTimeout, &o.WorkerTimeout)
}

func (b *benchFlags) addStoreFlag(flags *pflag.FlagSet) {
	flags.StringVar(&b.options.Store, "store", "",
		"keep the input and the output under `s3://BUCKET/PREFIX`, and only runs in --dir")
}

// settle completes the options, and checks them.
func (b *benchFlags) settle(cmd *cobra.Command) error {
	o := &b.options
	o.Memory = b.resources.Memory
	o.Threads = b.resources.Threads
	o.Tmp = b.resources.Tmp
	site, err := b.hosts.Site()
	if err != nil {
		return err
	}
	b.isLocal = site.IsLocal()
	o.Hosts = site.Hosts
	o.Slurm = site.Slurm
	o.RemoteBinaries = site.RemoteBinaries
	o.Progress = cmd.ErrOrStderr()
	if k := site.Kube; k != nil {
		o.Kube = &bench.Kube{
			Context: k.Context, Namespace: k.Namespace, Template: k.Template, Image: k.Image, Volumes: k.Volumes,
		}
	}
	if err := b.resources.Check(); err != nil {
		return err
	}
	if err := o.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if o.NoProbe && len(b.minimums) > 0 {
		return cli.Usagef("--require needs the probe; drop --no-probe")
	}
	isOfStore := func(f acceptance.Minimum) bool { return strings.HasPrefix(f.Name, "store_") }
	if o.Store == "" && slices.ContainsFunc(b.minimums, isOfStore) {
		return cli.Usagef("a minimum for the store's rates needs --store")
	}
	if err := b.page.check(cmd, b.results.Path); err != nil {
		return err
	}
	return b.results.Check(output.Naming{}, o.Inputs...)
}

// run calls bench.Run, bench.Probe or bench.Accept with the settled options, and publishes the result.
func (b *benchFlags) run(cmd *cobra.Command, measure func(context.Context, bench.Options) (bench.Result, error)) error {
	o := b.options
	if b.hosts.DryRun {
		return o.WriteManifests(cmd.OutOrStdout())
	}
	if err := b.results.Begin(); err != nil {
		return err
	}
	var finished []resultfile.Trial
	var nextSave time.Time
	o.AfterTrial = func(one bench.Result) {
		// A failure to save does not stop the sweep. If the failure lasts, Publish reports it.
		file, _ := fileOf(one)
		finished = append(finished, file.Trials...)
		// Each save writes all the trials, so a long benchmark spends at most a twentieth of its time on that.
		if start := time.Now(); len(finished) < 100 || start.After(nextSave) {
			_ = b.results.Save(finished)
			nextSave = start.Add(20 * time.Since(start))
		}
	}
	result, err := measure(cmd.Context(), o)
	file, readErr := fileOf(result)
	file.Label = b.results.Label
	if len(b.minimums) > 0 {
		file.Acceptance = acceptance.Judge(file.OfDsort(), b.minimums)
	}
	err = errors.Join(err, readErr, b.page.write(cmd, file), b.results.PublishFile(cmd, cmd.OutOrStdout(), file))
	if result.Kept != "" {
		_, keptErr := fmt.Fprint(b.results.Stdout(cmd), "\n", result.Kept)
		err = errors.Join(err, keptErr)
	}
	if err != nil {
		return err
	}
	return failUnlessPassed(&file)
}

// fileOf returns every figure of a result. Package bench promises them only as the result file.
func fileOf(result bench.Result) (file resultfile.File, _ error) {
	var text bytes.Buffer
	if err := result.WriteJSON(&text); err != nil {
		return file, err
	}
	err := json.Unmarshal(text.Bytes(), &file)
	return file, err
}
