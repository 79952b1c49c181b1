package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/power"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/progress"
)

// maxNotes keeps a large cluster's warnings from flooding the terminal.
const maxNotes = 200

// The directories in an agent's scratch, beside those of the probe and of the generated inputs.
const (
	outputName = "output"
	linksName  = "links"
	// These two are another sorter's.
	stagedName = "input"
	tmpName    = "tmp"
)

// benchmark is one call of Run or Probe.
type benchmark struct {
	Options
	// name is unique. It names the directory that Keep leaves, and the benchmark's prefix in the store.
	name    string
	display progress.Display
	cluster *cluster.Cluster
	groups  map[int]*group // by their size
	choices choices
	trials  []resultfile.Trial
	survey  resultfile.Survey
	power   *power.Meter // if there is a command for it
	// generated has the inputs that have been made, and progress counts the bytes of the one that is being made.
	generated map[inputID]*generation
	progress  atomic.Int64
	// summaries has those of a user's own input, once another sorter's output is to be checked against it.
	summaries map[inputID]gensort.Summary

	mu    sync.Mutex
	noted map[string]bool
	files map[*cluster.Agent]*agentFiles
}

// agentFiles is what a benchmark knows of one agent's files.
type agentFiles struct {
	hostdata.Made
	dirs []resultfile.Dir
}

func newBenchmark(ctx context.Context, options Options) *benchmark {
	b := &benchmark{
		Options:   options.withDefaults(),
		name:      fmt.Sprintf("dsort-bench-%s-%08x", time.Now().Format("20060102-150405"), rand.Uint32()),
		display:   progress.On(ctx, cmp.Or(options.Progress, io.Discard)),
		groups:    map[int]*group{},
		choices:   choices{},
		generated: map[inputID]*generation{},
		summaries: map[inputID]gensort.Summary{},
		noted:     map[string]bool{},
		files:     map[*cluster.Agent]*agentFiles{},
	}
	b.survey.Started = time.Now().UTC().Truncate(time.Second)
	if !progress.HasDisplay(ctx) {
		b.display = libraryDisplay{b.display}
	}
	b.cluster = &cluster.Cluster{
		Site: b.site(), Note: b.noteOnce, Progress: func(bytes int64) { b.display.Progress(b.progress.Add(bytes)) },
	}
	return b
}

// inStore returns the path of a name under the benchmark's own prefix.
func (b *benchmark) inStore(name string) string {
	return location.Join(location.Join(b.Store, b.name), name)
}

// noteOnce shows each thing that a host says once, however many workers and trials repeat it. The result keeps
// the warnings.
func (b *benchmark) noteOnce(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if text != "" && !b.noted[text] && len(b.noted) < maxNotes {
		b.noted[text] = true
		b.display.Note(doc.Printable(text))
		if where, warning, isWarning := strings.Cut(text, "warning: "); isWarning {
			b.survey.Warnings = append(b.survey.Warnings, where+warning)
		}
	}
}

// settleWorkers fills in a cluster's default, which is a worker on each machine, as far as those are known.
func (b *benchmark) settleWorkers() {
	b.Sweep.Workers = listOr(b.Sweep.Workers, cmp.Or(len(b.cluster.Machines), len(b.Hosts)))
}

// startAgents starts an agent for each worker of the largest job, and shows what is behind their directories.
func (b *benchmark) startAgents(ctx context.Context, check func(int, *cluster.Agent) error) error {
	// Otherwise each copy of the program would start more copies.
	if !serves.Load() {
		return errors.New("package bench needs main to call bench.Serve first")
	}
	b.requestRoom(b.cluster.Kube)
	err := b.cluster.Start(ctx, slices.Max(listOr(b.Sweep.Workers, 0)), func(i int, a *cluster.Agent) error {
		dirs, err := b.describeDirs(ctx, a)
		files := &agentFiles{dirs: dirs, Made: hostdata.Made{Inputs: map[string]hostdata.GenerateRequest{}}}
		b.mu.Lock()
		b.files[a] = files
		a.Restore = func(ctx context.Context, next *cluster.Agent, lostFiles bool) error {
			return files.Restore(ctx, next, lostFiles)
		}
		b.mu.Unlock()
		if err == nil && b.Store != "" {
			files.Store = hostdata.StoreClaim{Prefix: b.inStore(""), All: i == 0}
			_, err = hostdata.ClaimStore.Call(ctx, a, files.Store)
		}
		if err != nil || check == nil {
			return err
		}
		return check(i, a)
	})
	if err != nil {
		return err
	}
	b.cluster.NoteEach(func(a *cluster.Agent) (notes []string) {
		dirs := b.files[a].dirs
		for _, dir := range dirs {
			if isUnexpected(dir, dirs) {
				notes = append(notes, fmt.Sprint("directory: ", dir))
			}
		}
		return notes
	})
	return nil
}

// isUnexpected reports whether one of a host's directories may lack the disk that the user meant it to have. That is so
// if the user has named a directory on the root file system, or two on one file system.
func isUnexpected(dir resultfile.Dir, all []resultfile.Dir) bool {
	isShared := slices.ContainsFunc(all, func(other resultfile.Dir) bool {
		return other.Mount == dir.Mount && other.Path != dir.Path
	})
	return dir.Unmounted || isShared || dir.Mount == "/" && filepath.IsAbs(dir.Given)
}

func (b *benchmark) describeDirs(ctx context.Context, a *cluster.Agent) ([]resultfile.Dir, error) {
	paths, given := slices.Concat(a.Data.Paths, a.Runs.Paths), slices.Concat(a.GivenDirs, b.Tmp)
	dirs, err := hostdata.Describe.Call(ctx, a, listOr(paths))
	for i := range dirs {
		if at := slices.Index(paths, dirs[i].Path); at < len(given) {
			dirs[i].Given = given[at]
		}
	}
	return dirs, err
}

// start makes all the checks, and then the probes, before any data is generated.
func (b *benchmark) start(ctx context.Context) error {
	if err := b.checkSharedInput(ctx); err != nil {
		return err
	}
	steps := sync.OnceValue(func() []step {
		b.settleWorkers()
		return sweep(&b.Options, nil)
	})
	err := b.startAgents(ctx, func(i int, a *cluster.Agent) error {
		need := roomNeeded(steps(), func(workers int) (int, mem.Budget) { return b.cluster.Share(i, workers) })
		return b.checkHost(ctx, a, need)
	})
	if err != nil {
		return err
	}
	if err := b.checkEveryHostWorks(len(b.cluster.Machines) + b.cluster.Unused); err != nil {
		return err
	}
	if err := b.settleKeptDirs(); err != nil {
		return err
	}
	if err := b.settleCache(ctx); err != nil {
		return err
	}
	for _, n := range b.Sweep.Workers {
		b.groups[n] = b.group(n)
		if b.NoProbe {
			continue
		}
		if err := b.groups[n].probe(ctx, probe.Brief, b.Sweep.Transport); err != nil {
			return err
		}
		if err := b.groups[n].chooseTransport(); err != nil {
			return err
		}
	}
	asked := 1
	for _, values := range b.Sweep.lengths() {
		asked *= max(values, 1)
	}
	// That another sorter runs only once for all of dsort's own settings needs no note.
	if same := asked - len(configurations(b.Sweep, b.choices)); same > 0 && !b.hasOtherSorter() {
		b.display.Note(fmt.Sprintf("leaving out %s of the same job as another",
			english.Plural(same, "configuration", "")))
	}
	return nil
}

func (b *benchmark) inputRequest() hostdata.InputRequest {
	layouts, _ := b.layouts() // they have been checked
	return hostdata.InputRequest{Inputs: b.cluster.Inputs, Layouts: layouts, Raw: b.Raw}
}

func (b *benchmark) layoutOf(d dataset) record.Layout {
	layout, _ := record.FromOptions(d.recordSize, b.KeySize, b.KeyOffset, b.Key) // it has been checked
	return layout
}

// checkSharedInput makes the paths absolute, since other hosts have other working directories. On a cluster, the
// first agent checks the input later.
func (b *benchmark) checkSharedInput(ctx context.Context) error {
	if !b.isShared() {
		return nil
	}
	if !b.cluster.IsLocal() {
		return b.cluster.MakeInputsAbsolute()
	}
	_, err := hostdata.CheckInputHere(ctx, b.inputRequest())
	return err
}

// checkHost checks an agent's input, or else that its disks have room to generate one.
func (b *benchmark) checkHost(ctx context.Context, a *cluster.Agent, need room) error {
	if len(b.Inputs) > 0 && b.isShared() && a == b.cluster.Agents[0] && !b.cluster.IsLocal() {
		if _, err := hostdata.CheckInput.Call(ctx, a, b.inputRequest()); err != nil {
			return err
		}
	}
	if b.Store != "" {
		need.data = 0
	} else if b.isShared() {
		return b.checkSharedOutput(ctx, a)
	}
	if b.LocalInput {
		_, err := hostdata.CheckInput.Call(ctx, a, b.inputRequest())
		return err
	}
	_, err := hostdata.CheckSpace.Call(ctx, a, []disk.Need{
		{Dirs: a.Data.Paths, Bytes: need.data}, {Dirs: a.Runs.Paths, Bytes: need.runs, Anywhere: true},
	})
	return err
}

// checkSharedOutput checks that a host sees the first agent's scratch. The output goes there, so
// that it is removed even if this process is killed.
func (b *benchmark) checkSharedOutput(ctx context.Context, a *cluster.Agent) error {
	const advice = "--input on shared storage needs the first --dir there too, and local disks in --tmp; " +
		"or use --local-input"
	first := b.cluster.Agents[0]
	if len(first.Data.Scratch) == 0 {
		return nil // the first agent has failed, and reports that itself
	}
	dir, scratch := first.Data.Paths[0], first.Data.Scratch[0]
	_, err := call.Stat.Call(ctx, a, scratch)
	if call.IsReported(err) {
		return fmt.Errorf("its %s is not the one of %s; %s", dir, first.Host.Name, advice)
	}
	return err
}
