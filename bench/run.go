package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/progress"
)

// maxNotes keeps a large cluster's warnings from flooding the terminal.
const maxNotes = 200

// run is a benchmark under way.
type run struct {
	Options
	name    string // of what it keeps, and of its prefix in the store
	display progress.Display
	cluster *launch.Cluster
	groups  map[int]*group // by their size
	trials  []resultfile.Trial
	power   *powerMeter // if there is a command for it
	// checksums has the inputs that have been generated.
	checksums map[inputID]gensort.Checksum
	generated atomic.Int64 // bytes of the input that is being made
	// unreported has the makings of inputs that no trial has been recorded with.
	unreported map[inputID]*generation

	mu    sync.Mutex
	noted map[string]bool
	dirs  map[*launch.Agent][]resultfile.Dir
	made  map[*launch.Agent]*madeFiles
}

func newRun(ctx context.Context, options Options) *run {
	r := &run{
		Options: options.withDefaults(), name: newRunName(),
		display: progress.On(ctx, cmp.Or(options.Progress, io.Discard)),
		groups:  map[int]*group{}, checksums: map[inputID]gensort.Checksum{}, unreported: map[inputID]*generation{},
		noted: map[string]bool{}, dirs: map[*launch.Agent][]resultfile.Dir{}, made: map[*launch.Agent]*madeFiles{},
	}
	r.cluster = &launch.Cluster{
		Site: r.site(), Note: r.noteOnce, Progress: func(bytes int64) { r.display.Progress(r.generated.Add(bytes)) },
	}
	return r
}

// noteOnce shows each thing that a host says once, however many workers and trials repeat it.
func (r *run) noteOnce(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text != "" && !r.noted[text] && len(r.noted) < maxNotes {
		r.noted[text] = true
		r.display.Note(doc.Printable(text))
	}
}

// settleWorkers fills in a cluster's default, which is a worker on each machine, as far as those are known.
func (r *run) settleWorkers() {
	r.Sweep.Workers = listOr(r.Sweep.Workers, cmp.Or(len(r.cluster.Machines), len(r.Hosts)))
}

// startAgents starts an agent for each worker of the largest job, and shows what is behind their directories.
func (r *run) startAgents(ctx context.Context, check func(int, *launch.Agent) error) error {
	// Otherwise each copy of the program would start more copies.
	if !serves.Load() {
		return errors.New("package bench needs main to call bench.Serve first")
	}
	err := r.cluster.Start(ctx, slices.Max(listOr(r.Sweep.Workers, 0)), func(i int, a *launch.Agent) error {
		dirs, err := describeMethod.Call(ctx, a, listOr(slices.Concat(a.Data.Paths, a.Runs.Paths)))
		made := &madeFiles{inputs: map[inputID]generateRequest{}}
		r.mu.Lock()
		r.dirs[a], r.made[a], a.Restore = dirs, made, made.restore
		r.mu.Unlock()
		if err == nil && r.Store != "" {
			made.store = storeClaim{Prefix: r.inStore(""), All: i == 0}
			_, err = claimStoreMethod.Call(ctx, a, made.store)
		}
		if err != nil || check == nil {
			return err
		}
		return check(i, a)
	})
	if err != nil {
		return err
	}
	r.cluster.NoteEach(func(a *launch.Agent) (notes []string) {
		for _, dir := range r.dirs[a] {
			notes = append(notes, fmt.Sprint("directory: ", dir))
		}
		return notes
	})
	return nil
}

// start makes all the checks, and then the probes, before any data is generated.
func (r *run) start(ctx context.Context) error {
	if r.isShared() {
		if err := r.checkSharedInput(ctx); err != nil {
			return err
		}
	}
	steps := sync.OnceValue(func() []step {
		r.settleWorkers()
		return sweep(&r.Options)
	})
	err := r.startAgents(ctx, func(i int, a *launch.Agent) error {
		need := roomNeeded(steps(), func(workers int) (int, mem.Budget) { return r.cluster.Share(i, workers) })
		return r.checkHost(ctx, a, need)
	})
	if err != nil {
		return err
	}
	if err := r.checkEveryHostWorks(len(r.cluster.Machines) + r.cluster.Unused); err != nil {
		return err
	}
	if err := r.settleKeptDirs(); err != nil {
		return err
	}
	if err := r.settleCache(ctx); err != nil {
		return err
	}
	asked := 1
	for _, values := range r.Sweep.lengths() {
		asked *= values
	}
	if same := asked - len(combinations(r.Sweep)); same > 0 {
		r.display.Note(fmt.Sprintf("leaving out %s of the same job as another",
			english.Plural(same, "combination", "")))
	}
	for _, n := range r.Sweep.Workers {
		r.groups[n] = r.group(n)
		if r.NoProbe {
			continue
		}
		if err := r.groups[n].probe(ctx, brief, r.Sweep.Transport); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) inputRequest() inputRequest {
	layouts, _ := r.layouts() // they have been checked
	return inputRequest{Inputs: r.cluster.Inputs, Layouts: layouts, Raw: r.Raw}
}

func (r *run) layoutOf(d dataset) record.Layout {
	layout, _ := record.FromOptions(d.recordSize, r.KeySize, r.KeyOffset, r.Key) // a bad one fails the run first
	return layout
}

// checkSharedInput makes the paths absolute, since other hosts have other working directories. Where those run the job,
// the first of them does the check.
func (r *run) checkSharedInput(ctx context.Context) error {
	if !r.cluster.IsLocal() {
		return r.cluster.MakeInputsAbsolute()
	}
	_, err := checkInput(ctx, r.inputRequest())
	return err
}

func (r *run) checkHost(ctx context.Context, a *launch.Agent, need room) error {
	if len(r.Inputs) > 0 && r.isShared() && a == r.cluster.Agents[0] && !r.cluster.IsLocal() {
		if _, err := checkInputMethod.Call(ctx, a, r.inputRequest()); err != nil {
			return err
		}
	}
	if r.Store != "" {
		need.data = 0
	} else if r.isShared() {
		return r.checkSharedOutput(ctx, a)
	}
	if r.LocalInput {
		_, err := checkInputMethod.Call(ctx, a, r.inputRequest())
		return err
	}
	_, err := checkSpaceMethod.Call(ctx, a, []disk.Need{
		{Dirs: a.Data.Paths, Bytes: need.data}, {Dirs: a.Runs.Paths, Bytes: need.runs, Anywhere: true},
	})
	return err
}

// checkSharedOutput checks that a host sees the first agent's scratch. The output goes there, so
// that it is removed even if this process is killed.
func (r *run) checkSharedOutput(ctx context.Context, a *launch.Agent) error {
	const advice = "--input on shared storage needs the first --dir there too, and local disks in --tmp; " +
		"or use --local-input"
	first := r.cluster.Agents[0]
	if len(first.Data.Scratch) == 0 {
		return nil // it has failed, and says why
	}
	dir, scratch := first.Data.Paths[0], first.Data.Scratch[0]
	_, err := launch.StatMethod.Call(ctx, a, scratch)
	if launch.IsReported(err) {
		return fmt.Errorf("its %s is not the one of %s; %s", dir, first.Host.Name, advice)
	}
	return err
}
