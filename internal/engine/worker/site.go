package worker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// open readies the incarnation for the job that it was welcomed to.
func (in *incarnation) open() (err error) {
	if err := in.dirs.Check(); err != nil {
		return err
	}
	if err := in.openSite(); err != nil {
		return err
	}
	r := &in.ready
	var ips []netip.Addr
	if in.site.Budget.Networked {
		if r.Address, ips, err = in.listen(); err != nil {
			return err
		}
	}
	// If this fails, the result file just does not name the file system.
	volume, _ := disk.VolumeOf(slices.Concat(in.site.Outputs.InUse(), in.dirs.ForRuns())[0])
	r.Host = hostinfo.Describe(ips...)
	r.Host.FileSystem = volume.Kind
	r.Footprint = output.NewFootprint(append([]string{in.TokenFile}, in.Inputs...), in.answering(in.Outputs))
	in.mu.Lock()
	defer in.mu.Unlock()
	in.accounts.interfaces = r.Host.Interface
	return nil
}

// findKind refuses a job that this worker was not started for. In particular, a worker that was given its
// directories takes no path from the master.
func (w *Worker) findKind(welcome *protocol.Welcome) (kind job.Type, err error) {
	name, workers := welcome.Kind, welcome.Workers
	i := slices.IndexFunc(w.Kinds, func(k job.Type) bool { return k.Name == name })
	switch shared := welcome.Shared != nil; {
	case workers < 1 || workers > job.MaxWorkers:
		return kind, fmt.Errorf("the master asks for %d workers, and a job takes 1 to %d", workers, job.MaxWorkers)
	case !welcome.Job.IsValid(): // the id goes into the names of files
		return kind, fmt.Errorf("the master gave its job the id %q", welcome.Job)
	case i < 0:
		return kind, fmt.Errorf("this program has no job called %q; start the worker from the master's program", name)
	case shared && len(w.Inputs)+len(w.Outputs) > 0:
		return kind, errors.New("the job is on shared storage; start the worker without -I and -O")
	case !shared && len(w.Outputs) == 0 && !w.alone:
		return kind, errors.New(
			"the job is on the workers' own disks; give the worker -I and -O, or the master --input and --output")
	}
	return w.Kinds[i], nil
}

func (in *incarnation) openSite() error {
	welcome := in.welcome
	fs := disk.FS{
		Cold: welcome.Cold, Disks: in.Disks, Fault: in.Fault, OnRead: in.OnRead, StallTimeout: in.StallTimeout,
		Buffers: &mem.Pool{},
	}
	networked := !in.alone && (welcome.Workers > 1 || welcome.Shared != nil)
	files := in.listing.Files
	if welcome.Shared != nil && in.Listed == nil {
		files = welcome.Shared.Files
	}
	in.site = job.Site{
		Budget: mem.Budget{
			Memory: cmp.Or(in.Memory, mem.DefaultBudget(1)), Threads: in.Threads,
			Networked: networked, Peers: welcome.Workers - 1, Lists: input.ListBytes(files),
			RunsOnDisk: in.RunsOnDisk,
		},
		FS: fs, Note: in.Note, Files: files, OwnsProcess: in.OwnsProcess,
		Outputs: &output.Dirs{
			FS: fs, Naming: in.kind.Naming, Sync: welcome.Sync, Job: string(welcome.Job),
			Paths: in.dirs.Outputs(), Staging: in.dirs.Staging(),
		},
	}
	if err := input.CheckListFits(len(files), in.site.Budget); err != nil {
		return err
	}
	if in.OwnsProcess {
		in.site.Budget.LimitHeap()
	}
	r := &in.ready
	r.Skipped = in.listing.Skipped
	r.AllCores = in.allCores
	if in.Listed == nil {
		r.Files = in.listing.Files
	}
	r.DefaultMemory = in.Memory == 0
	r.Audience = in.listing.Audience
	for _, scratch := range in.site.Outputs.Staging {
		r.Scratch = append(r.Scratch, filepath.Base(scratch))
	}
	in.watchDirs()
	r.OutputDisks = in.site.Outputs.Disks()
	if welcome.Shared != nil {
		if err := in.useShared(welcome.Shared); err != nil {
			return err
		}
	}
	in.Disks.Name(slices.Concat(in.Inputs, in.answering(in.Outputs), in.answering(in.Tmp))...)
	runner, err := in.kind.Open(welcome.Config, &in.site)
	if err != nil {
		return err
	}
	in.runner = runner
	in.site.Store = runstore.NewStore(fs, in.dirs.ForRuns(), runstore.FormatFor(runner.RecordSize()), in.site.Budget)
	in.site.Store.OnDrop(in.onDrop)
	if welcome.Cold {
		return input.Evict(fs, in.site.Files)
	}
	return nil
}

// answering returns the directories, as the user gave them, that have not stalled.
func (w *Worker) answering(given []string) []string {
	return slices.DeleteFunc(slices.Clone(given), w.Disks.IsAbandoned)
}

func (in *incarnation) useShared(shared *protocol.SharedStorage) error {
	in.site.Shared = true
	in.site.Outputs.Paths = []string{string(shared.Output)}
	in.site.Outputs.Staging = []string{string(shared.Staging)}
	in.watchDirs()
	var paths []string
	if !in.site.Outputs.InStore() {
		paths = append(paths, string(shared.Staging))
	} else if err := in.site.Outputs.Probe(false); err != nil { // the master's credentials may differ
		return err
	}
	if files := in.site.Files; len(files) > 0 && !files[0].IsObject() {
		paths = append(paths, files[0].Path)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w; every host needs the input and the output at the same paths. "+
				"To sort each host's own files, give --local-input, or -I and -O to workers that you start", err)
		}
	}
	in.Disks.Name(string(shared.Output))
	return nil
}

// takeShare lowers the incarnation's budget to the share of its host that the master has given it.
func (in *incarnation) takeShare(plan *protocol.Assignment) error {
	budget := &in.site.Budget
	if plan.Threads > 0 && plan.Threads < budget.Threads {
		budget.Threads = plan.Threads
	}
	hasLessMemory := plan.Memory >= mem.MinBudget && plan.Memory < budget.Memory
	if hasLessMemory {
		budget.Memory = plan.Memory
	}
	if err := input.CheckListFits(len(in.site.Files), *budget); err != nil {
		return err
	}
	in.site.Store.SetBudget(*budget)
	if in.OwnsProcess {
		budget.LimitHeap()
	}
	return in.settleNode(plan.Transport, hasLessMemory)
}

// prepare hands the plan to the runner.
func (in *incarnation) prepare(plan *protocol.Assignment) error {
	in.self = plan.Self
	in.site.Outputs.Writer = int(plan.Self)
	if err := in.takeShare(plan); err != nil {
		return err
	}
	in.mu.Lock()
	in.exchange = exchange.New(in.site.Store, in.node, exchange.WorkerID(plan.Self))
	in.mu.Unlock()
	needs, err := in.runner.Prepare(plan.Body, plan.Self)
	if err != nil {
		return err
	}
	if needs.Runs > 0 {
		hostShare := mem.OfHost()
		if in.Memory == 0 { // the default memory is half of this worker's share of the host
			hostShare = min(hostShare, 2*in.site.Budget.Memory)
		}
		in.site.Store.Expect(needs.Runs, hostShare)
	}
	if in.OwnsProcess && in.site.FS.HoldsNoThreads() {
		parallel.CalmMonitor()
	}
	in.exchange.Follow(needs.Exchange)
	if err := in.checkSpace(needs, plan.Kept); err != nil {
		return err
	}
	return in.dirs.KeepID(in.site.FS, in.welcome.Job, plan.Self)
}

// checkSpace refuses a plan for which the disks are too small.
func (in *incarnation) checkSpace(needs job.Needs, kept []output.Stamp) error {
	var runDirs []string
	for _, scratch := range in.dirs.ForRuns() {
		runDirs = append(runDirs, filepath.Dir(scratch))
	}
	if needs.Runs > 0 {
		in.warnOfVolumes(runDirs)
	}
	runs := disk.Need{Dirs: runDirs, Bytes: needs.Runs, Anywhere: true}
	out := disk.Need{Bytes: needs.Output}
	switch {
	case in.site.Shared: // the master has checked the output
	case needs.OutputDir != "":
		out.Dirs = []string{needs.OutputDir}
		out.Beside = needs.Replaced
	default:
		existing, err := in.site.Outputs.Existing()
		if err != nil {
			return err
		}
		out = in.site.Outputs.Need(needs.Output, existing, kept)
	}
	return disk.CheckSpace(out, runs)
}

func (in *incarnation) warnOfVolumes(runDirs []string) {
	for _, dir := range runDirs {
		switch volume, _ := disk.VolumeOf(dir); { // the check for space reports the error
		case volume.InMemory():
			in.notef("warning: runs in %s are on %s, so they take memory beyond --memory; put --tmp on a disk",
				dir, volume.Kind)
		case volume.Remote():
			in.notef("warning: runs in %s cross the network (%s); put --tmp on a local disk", dir, volume.Kind)
		}
	}
}
