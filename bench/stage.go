package bench

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/bench/internal/sorter"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/parallel"
)

// stage is where another sorter finds its input and leaves its output. Its paths are the same on all hosts.
type stage struct {
	*group
	input, tmp string
	outputs    []string
	links      []string
	// own has the links that each worker's agent looks after. See sorter.StageRequest.
	own [][]string
}

// commonDirs returns the directories that all workers have at the same path.
func (g *group) commonDirs(claim func(*cluster.Worker) call.Claim) []string {
	return slices.DeleteFunc(listOr(claim(g.workers[0]).Paths), func(dir string) bool {
		return slices.ContainsFunc(g.workers, func(w *cluster.Worker) bool {
			return !slices.Contains(claim(w).Paths, dir)
		})
	})
}

// newStage chooses the paths.
func (g *group) newStage(d dataset) (*stage, error) {
	data := g.commonDirs(func(w *cluster.Worker) call.Claim { return w.Data })
	runs := g.commonDirs(func(w *cluster.Worker) call.Claim { return w.Runs })
	if len(data) == 0 || len(runs) == 0 {
		return nil, errors.New("--sorter needs a --dir, and any --tmp, at the same absolute path on every host")
	}
	s := &stage{group: g}
	for _, dir := range listOr(slices.Concat(data, runs)) {
		s.links = append(s.links, s.linkIn(dir))
	}
	s.input = filepath.Join(s.linkIn(data[0]), stagedName)
	s.tmp = filepath.Join(s.linkIn(runs[0]), tmpName)
	for _, dir := range data {
		s.outputs = append(s.outputs, filepath.Join(s.linkIn(dir), outputName))
	}
	switch {
	case g.Store != "":
		s.outputs = []string{g.inStore(outputName)}
	case g.isShared():
		s.outputs = s.outputs[:1]
	}
	if d.kind != existingData && g.Store != "" {
		s.input = g.inStore(d.id.name())
	} else if slices.ContainsFunc(g.Inputs, location.IsObject) {
		s.input = g.Inputs[0]
	}
	return s, nil
}

func (s *stage) linkIn(dir string) string { return filepath.Join(dir, s.name+"-sorter") }

// mark is an entry of the command's environment that no other benchmark has.
func (s *stage) mark() string { return "DSORT_OUTPUT=" + s.outputs[0] }

func (s *stage) environment(d dataset) []string {
	var hosts []string
	for _, w := range s.workers {
		hosts = append(hosts, w.Host.Name)
	}
	// The workers are in the order of their addresses, and the user's own order is that of the machines.
	var inOrder []string
	for _, machine := range s.cluster.Machines {
		if slices.Contains(hosts, machine.Name) {
			inOrder = append(inOrder, machine.Name)
		}
	}
	return []string{
		"DSORT_INPUT=" + s.input, s.mark(), "DSORT_OUTPUTS=" + strings.Join(s.outputs, ":"), "DSORT_TMP=" + s.tmp,
		"DSORT_HOSTS=" + strings.Join(inOrder, ","), fmt.Sprint("DSORT_RECORD_SIZE=", d.recordSize),
	}
}

// build makes the directories on all hosts, and gathers each host's input in one of them.
func (s *stage) build(ctx context.Context, d dataset) (err error) {
	dirs := slices.DeleteFunc(append([]string{s.input, s.tmp}, s.outputs...), location.IsObject)
	s.own, err = ask(ctx, s.group, hostdata.Stage, func(w *cluster.Worker) sorter.StageRequest {
		request := sorter.StageRequest{
			Links: map[string]string{}, Dirs: dirs, InputDir: s.input, Prefix: hostdata.PartName(w.InJob.Index),
			IsGenerated: d.kind != existingData,
		}
		for _, claim := range []call.Claim{w.Runs, w.Data} {
			for i, dir := range claim.Paths {
				if slices.ContainsFunc(dirs, func(path string) bool { return filepath.Dir(path) == s.linkIn(dir) }) {
					request.Links[s.linkIn(dir)] = claim.Scratch[i]
				}
			}
		}
		if !s.isShared() {
			request.Inputs = w.Inputs
		} else if w.InJob.Index == 0 && !location.IsObject(s.input) {
			request.Inputs = s.cluster.Inputs
		}
		return request
	})
	return err
}

// ownOf returns those of some paths that a worker's agent looks after. The first agent has all those in a store.
func (s *stage) ownOf(w *cluster.Worker, paths ...string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		if location.IsObject(path) {
			return w.InJob.Index != 0
		}
		return !slices.Contains(s.own[w.InJob.Index], filepath.Dir(path))
	})
}

// stamps returns the state of the input's files, by worker.
func (s *stage) stamps(ctx context.Context, evict bool) ([][]sorter.Stamp, error) {
	return ask(ctx, s.group, hostdata.Stamps, func(w *cluster.Worker) sorter.StampRequest {
		return sorter.StampRequest{Input: listOr(s.ownOf(w, s.input), "")[0], Evict: evict}
	})
}

// errInputChanged says that no later trial can use the input as it is.
var errInputChanged = errors.New("changed its input")

// checkInput returns errInputChanged unless the input is as it was.
func (s *stage) checkInput(ctx context.Context, before [][]sorter.Stamp) error {
	after, err := s.stamps(ctx, false)
	if call.IsReported(err) {
		return fmt.Errorf("%w: %w", errInputChanged, err)
	}
	for i := 0; i < len(after) && err == nil; i++ {
		if change := sorter.Change(before[i], after[i]); change != "" {
			return fmt.Errorf("%w: %s: %s", errInputChanged, s.workers[i].Host.Name, change)
		}
	}
	return err
}

// remove removes the links. What lies behind them goes before the next trial. After an interruption it also ends the
// sorter's processes on other hosts, as far as those hosts answer in time.
func (s *stage) remove(ctx context.Context) error {
	const interruptedTimeout = 5 * time.Second
	isInterrupted := ctx.Err() != nil
	ctx, cancel := parallel.Outlast(ctx, interruptedTimeout, nil)
	defer cancel()
	_, err := ask(ctx, s.group, hostdata.Unstage, same(s.links))
	if isInterrupted && !s.cluster.IsLocal() {
		err = errors.Join(err, s.settle(ctx))
	}
	return err
}

// settle returns an error if the sorter has left processes on a host. It ends them on all hosts.
func (s *stage) settle(ctx context.Context) error {
	left, err := ask(ctx, s.group, hostdata.Settle, same(sorter.SettleRequest{Mark: s.mark()}))
	if i := slices.IndexFunc(left, func(text string) bool { return text != "" }); i >= 0 {
		return fmt.Errorf("on %s %s", s.workers[i].Host.Name, left[i])
	}
	return err
}
