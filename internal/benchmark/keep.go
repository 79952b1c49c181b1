package benchmark

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/agent"
)

// Kept is what a benchmark was asked to leave.
type Kept struct {
	// Output has the directories of the last trial's partitions.
	Output []string
	// Reuse has, for each generated input, the flags that sort it again.
	Reuse [][]string
}

// keep moves the inputs and the last output to a visible directory in each of Dirs, which no
// later run takes for scratch.
func (r *run) keep(ctx context.Context) error {
	request := agent.Keep{
		Name:   fmt.Sprintf("dsort-bench-%s-%04x", time.Now().Format("20060102-150405"), rand.N(1<<16)),
		Inputs: map[agent.InputID]string{},
	}
	all := datasets(&r.Options)
	made := slices.DeleteFunc(slices.Clone(all), func(d dataset) bool {
		_, generated := r.checksums[d.id]
		return !generated
	})
	for _, d := range made {
		if request.Inputs[d.id] = "input"; len(all) > 1 {
			request.Inputs[d.id] = fmt.Sprintf("input-%s-%dB-on-%d", d.kind, d.bytes, d.workers)
		}
	}
	if err := r.crew.team(len(r.crew.members)).tell(ctx, agent.Request{Keep: &request}); err != nil {
		return fmt.Errorf("cannot keep the data: %w", err)
	}
	if r.outcome.Trials[len(r.outcome.Trials)-1].Error == nil {
		r.outcome.Kept.Output = inEach(r.Dirs, request.Name, agent.OutputName)
		if r.isShared() {
			r.outcome.Kept.Output = r.outcome.Kept.Output[:1]
		}
	}
	for _, d := range made {
		place := filepath.Join(request.Name, request.Inputs[d.id])
		r.outcome.Kept.Reuse = append(r.outcome.Kept.Reuse, r.reuseFlags(d, place, r.isLocal() || r.isOnSharedStorage(ctx, d, place)))
	}
	return nil
}

func inEach(dirs []string, names ...string) []string {
	paths := make([]string, len(dirs))
	for i, dir := range dirs {
		paths[i] = filepath.Join(dir, filepath.Join(names...))
	}
	return paths
}

// isOnSharedStorage reports whether several hosts all see the first worker's files, in which case
// each would take the whole input for its own.
func (r *run) isOnSharedStorage(ctx context.Context, d dataset, place string) bool {
	first := filepath.Join(r.Dirs[0], place, agent.PartName(0))
	return min(d.workers, len(r.crew.hosts)) > 1 &&
		r.teams[d.workers].tell(ctx, agent.Request{Check: &agent.Check{Visible: []agent.Path{agent.Path(first)}}}) == nil
}

func (r *run) reuseFlags(d dataset, place string, shared bool) (flags []string) {
	add := func(flag string, values ...string) {
		for _, value := range values {
			flags = append(flags, flag, value)
		}
	}
	dirs := r.Dirs
	if shared && !r.isLocal() {
		dirs = r.crew.members[0].dirs // a relative --input would start from the launcher's directory
	}
	if add("--input", inEach(dirs, place)...); !shared {
		flags = append(flags, "--local-input")
	}
	add("--workers", fmt.Sprint(d.workers))
	if !slices.Equal(r.Dirs, []string{"."}) {
		add("--dir", r.Dirs...)
	}
	if r.Slurm {
		flags = append(flags, "--slurm")
	} else if len(r.Hosts) > 0 {
		add("--hosts", strings.Join(r.Hosts[:min(d.workers, len(r.Hosts))], ","))
	}
	return flags
}
