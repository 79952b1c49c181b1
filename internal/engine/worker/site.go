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
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/mem"
)

// open makes the life ready for the job that it was welcomed to. Its error is a quitError.
func (l *life) open() error {
	if l.problem != nil {
		return fatal(l.problem)
	}
	kind, err := l.findKind()
	if err != nil {
		return &quitError{error: err}
	}
	if err := l.checkDirs(); err != nil {
		return fatal(err)
	}
	if err := l.openSite(kind); err != nil {
		return fatal(err)
	}
	r := &l.ready
	var ips []netip.Addr
	if l.site.Budget.Networked {
		if r.Address, ips, err = l.listen(); err != nil {
			return fatal(err)
		}
	}
	volume, _ := disk.VolumeOf(slices.Concat(l.site.Outputs.InUse(), l.runDirs())[0]) // it stays unnamed
	r.Host = hostinfo.Describe(ips...)
	r.Host.FileSystem, l.accounts.interfaces = volume.Kind, r.Host.Interface
	r.Footprint = output.NewFootprint(append([]string{l.TokenFile}, l.Inputs...), l.answering(l.Outputs))
	return nil
}

// findKind refuses a job that this worker was not started for. In particular, one that was given its
// directories takes no path from the master.
func (l *life) findKind() (kind job.Kind, err error) {
	name, workers := l.welcome.Kind, l.welcome.Workers
	i := slices.IndexFunc(l.Kinds, func(k job.Kind) bool { return k.Name == name })
	switch shared := l.welcome.Shared != nil; {
	case workers < 1 || workers > job.MaxWorkers:
		return kind, fmt.Errorf("the master asks for %d workers, and a job takes 1 to %d", workers, job.MaxWorkers)
	case !l.welcome.Job.IsValid(): // it goes into the names of files
		return kind, fmt.Errorf("the master gave its job the id %q", l.welcome.Job)
	case i < 0:
		return kind, fmt.Errorf("this program has no job called %q; start the worker from the master's program", name)
	case shared && len(l.Inputs)+len(l.Outputs) > 0:
		return kind, errors.New("the job is on shared storage; start the worker without -I and -O")
	case !shared && len(l.Outputs) == 0 && !l.alone:
		return kind, errors.New(
			"the job is on the workers' own disks; give the worker -I and -O, or the master --input and --output")
	}
	return l.Kinds[i], nil
}

func (l *life) openSite(kind job.Kind) error {
	welcome := l.welcome
	fs := disk.FS{Cold: welcome.Cold, Disks: l.Disks, Fault: l.Fault, OnRead: l.OnRead, Patience: l.StallTimeout}
	networked := !l.alone && (welcome.Workers > 1 || welcome.Shared != nil)
	files := l.listing.Files
	if welcome.Shared != nil && l.Listed == nil {
		files = welcome.Shared.Files
	}
	l.site = job.Site{
		Budget: mem.Budget{
			Memory: cmp.Or(l.Memory, mem.DefaultBudget(1)), Threads: l.Threads,
			Networked: networked, Lists: input.ListBytes(files), RunsOnDisk: l.RunsOnDisk,
		},
		FS: fs, Note: l.Note, Files: files, OwnsProcess: l.OwnsProcess,
		Outputs: &output.Dirs{
			FS: fs, Naming: kind.Naming, Sync: welcome.Sync, Job: string(welcome.Job),
			Paths: pathsOf(l.dirs.outputs), Staging: scratchOf(l.dirs.outputs),
		},
	}
	if err := input.CheckListFits(len(files), l.site.Budget); err != nil {
		return err
	}
	if l.OwnsProcess {
		l.site.Budget.LimitHeap()
	}
	r := &l.ready
	r.Budget = l.site.Budget
	r.Skipped = l.listing.Skipped
	r.AllCores = l.allCores
	if l.Listed == nil {
		r.Files = l.listing.Files
	}
	r.DefaultMemory = l.Memory == 0
	r.Audience = l.listing.Audience
	for _, scratch := range l.site.Outputs.Staging {
		r.Scratch = append(r.Scratch, filepath.Base(scratch))
	}
	l.watchDirs()
	r.OutputDisks = l.site.Outputs.Disks()
	if welcome.Shared != nil {
		if err := l.useShared(welcome.Shared); err != nil {
			return err
		}
	}
	l.Disks.Name(slices.Concat(l.Inputs, l.answering(l.Outputs), l.answering(l.Tmp))...)
	runner, err := kind.Open(welcome.Config, &l.site)
	if err != nil {
		return err
	}
	l.runner = runner
	l.site.Store = runstore.NewStore(fs, l.runDirs(), runstore.FormatFor(runner.RecordSize()), l.site.Budget)
	l.site.Store.OnDrop(l.onDrop)
	if welcome.Cold {
		return input.Evict(fs, l.site.Files)
	}
	return nil
}

// answering returns the directories, as the user gave them, that have not stalled.
func (w *Worker) answering(given []string) []string {
	return slices.DeleteFunc(slices.Clone(given), w.Disks.IsAbandoned)
}

func (l *life) useShared(shared *protocol.SharedStorage) error {
	l.site.Shared = true
	l.site.Outputs.Paths, l.site.Outputs.Staging = []string{string(shared.Output)}, []string{string(shared.Staging)}
	l.watchDirs()
	var paths []string
	if !l.site.Outputs.InStore() {
		paths = append(paths, string(shared.Staging))
	} else if err := l.site.Outputs.Probe(false); err != nil { // its credentials are its own
		return err
	}
	if files := l.site.Files; len(files) > 0 && !files[0].IsObject() {
		paths = append(paths, files[0].Path)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w; --input and --output must be mounted at the same paths on every host", err)
		}
	}
	l.Disks.Name(string(shared.Output))
	return nil
}

// takeShare lowers the life's budget to the share of its host that the master has given it.
func (l *life) takeShare(plan *protocol.Assignment) error {
	budget := &l.site.Budget
	if plan.Threads > 0 && plan.Threads < budget.Threads {
		budget.Threads = plan.Threads
	}
	hasLessMemory := plan.Memory >= mem.MinBudget && plan.Memory < budget.Memory
	if hasLessMemory {
		budget.Memory = plan.Memory
	}
	if err := input.CheckListFits(len(l.site.Files), *budget); err != nil {
		return err
	}
	l.site.Store.SetBudget(*budget)
	if l.OwnsProcess {
		budget.LimitHeap()
	}
	if !hasLessMemory || l.node == nil {
		return nil
	}
	// A node's buffers are sized when it starts. No peer has fetched from this one yet, so another can take its port.
	if err := l.node.Close(); err != nil {
		return err
	}
	_, _, err := l.listen()
	return err
}

// prepare hands the plan to the runner, and refuses it if the disks are too small.
func (l *life) prepare(plan *protocol.Assignment) error {
	needs, err := l.runner.Prepare(plan.Body, plan.Self)
	if err != nil {
		return err
	}
	l.exchange.Follow(needs.Exchange)
	var runDirs []string
	for _, scratch := range l.runDirs() {
		runDirs = append(runDirs, filepath.Dir(scratch))
	}
	if needs.Runs > 0 {
		l.warnOfVolumes(runDirs)
	}
	runs, out := disk.Need{Dirs: runDirs, Bytes: needs.Runs, Anywhere: true}, disk.Need{Bytes: needs.Output}
	switch {
	case l.site.Shared: // the master has checked the output
	case needs.OutputDir != "":
		out.Dirs = []string{needs.OutputDir}
		out.Beside = needs.Replaced
	default:
		existing, err := l.site.Outputs.Existing()
		if err != nil {
			return err
		}
		out = l.site.Outputs.Need(needs.Output, existing, plan.Kept)
	}
	return disk.CheckSpace(out, runs)
}

func (l *life) warnOfVolumes(runDirs []string) {
	for _, dir := range runDirs {
		switch volume, _ := disk.VolumeOf(dir); { // the check for space reports the error
		case volume.InMemory():
			l.notef("warning: runs in %s are on %s, so they take memory beyond --memory; put --tmp on a disk",
				dir, volume.Kind)
		case volume.Remote():
			l.notef("warning: runs in %s cross the network (%s); put --tmp on a local disk", dir, volume.Kind)
		}
	}
}
