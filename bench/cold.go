package bench

import (
	"context"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/launch"
)

// settleCache makes a default run warm if it could not be cold. That is decided before the first trial, so that a trial
// which is reported as warm has run as one with Options.Warm does, and the two can be compared.
func (r *run) settleCache(ctx context.Context) error {
	if r.Warm || r.Cold {
		return nil
	}
	obstacle, err := r.group(len(r.cluster.Agents)).obstacleToCold(ctx)
	if obstacle != "" {
		r.Warm = true
		r.display.Note("warning: " + obstacle + ", so this run is warm and does not measure the disks")
	}
	return err
}

// obstacleToCold says why the data would not pass a device, or returns nothing if it would.
func (g *group) obstacleToCold(ctx context.Context) (string, error) {
	inMemory, err := ask(ctx, g, inMemoryMethod, same(g.cluster.Inputs))
	if err != nil {
		return "", err
	}
	if i := slices.Index(inMemory, true); i >= 0 {
		return "--input is in the memory of " + g.workers[i].Host.Name, nil
	}
	if g.Store != "" {
		return "", nil // the directories hold only runs, which may fit in memory
	}
	if len(g.Tmp) > 0 {
		inMemory, err := ask(ctx, g, inMemoryMethod, func(w *launch.Worker) []string { return w.Runs.Paths })
		if err != nil {
			return "", err
		}
		if i := slices.Index(inMemory, true); i >= 0 {
			return "--tmp is in the memory of " + g.workers[i].Host.Name, nil
		}
	}
	for _, step := range []probeStep{diskWrite, diskRead} {
		// With no time to spend, a step moves a few pieces on each disk.
		answers, err := ask(ctx, g, measureMethod, func(w *launch.Worker) measureRequest {
			return measureRequest{
				Step: step, Disk: allDisks, Claims: launch.Claims{Data: w.Data}, Budget: w.Budget,
				Neighbours: w.OnHost.Of,
			}
		})
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(answers, func(m measurement) bool { return m.NoDevice }); i >= 0 {
			return "files in --dir on " + g.workers[i].Host.Name + " were not seen to pass a device", nil
		}
	}
	return "", nil
}

// anyInMemory reports whether one of the paths is on a file system such as tmpfs.
func anyInMemory(_ context.Context, paths []string) (bool, error) {
	for _, path := range slices.DeleteFunc(paths, location.IsObject) {
		volume, err := disk.VolumeOf(path)
		if err != nil || volume.InMemory() {
			return volume.InMemory(), err
		}
	}
	return false, nil
}
