package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// inputID identifies a generated input.
type inputID int

// name is that of the input's directory in each scratch, or of its prefix in the store.
func (id inputID) name() string { return fmt.Sprint("input-", int(id)) }

// generation records how an input was made. The times in its phase count from began.
type generation struct {
	began    time.Time
	phase    resultfile.Phase
	checksum gensort.Checksum
	// reported says that a recorded trial has the phase, so that no later trial gets it too.
	reported bool
}

func (g *group) generate(ctx context.Context, d dataset) (*generation, error) {
	g.progress.Store(0)
	g.display.Phase(resultfile.Generate, d.bytes)
	made := &generation{began: time.Now()}
	made.phase = resultfile.Phase{Name: resultfile.Generate, Workers: make([]resultfile.WorkerPhase, len(g.workers))}
	var mu sync.Mutex
	return made, g.cluster.Each(ctx, g.workers, func(ctx context.Context, w *cluster.Worker) error {
		request := hostdata.GenerateRequest{
			Dirs: w.Data.Join(d.id.name()), Kind: d.kind, Records: d.records(), RecordSize: int64(d.recordSize),
			Share: w.InJob, Budget: w.Budget, Cold: !g.Warm, ModTime: made.began.Truncate(time.Second),
		}
		if g.Store != "" {
			request.Dirs = []string{g.inStore(d.id.name())}
		}
		answer, err := hostdata.Generate.Call(ctx, w.Agent, request)
		if err == nil && g.Store == "" {
			g.files[w.Agent].Inputs[d.id.name()] = request
		}
		mu.Lock()
		defer mu.Unlock()
		i := w.InJob.Index
		phase := &made.phase
		made.checksum = made.checksum.Add(answer.Checksum)
		phase.Seconds = time.Since(made.began).Seconds()
		phase.Add(answer.Work)
		phase.Workers[i] = resultfile.WorkerPhase{Worker: i, End: phase.Seconds, Work: answer.Work}
		return err
	})
}

// addTo puts the phase before the start of a trial's clock.
func (g *generation) addTo(trial *resultfile.Trial, clockStart time.Time) {
	phase := g.phase
	phase.Start = g.began.Sub(clockStart).Seconds()
	// A job that failed early has no workers to refer to.
	phase.Workers = slices.Clone(phase.Workers[:min(len(phase.Workers), len(trial.Workers))])
	for i := range phase.Workers {
		phase.Workers[i].Start = phase.Start
		phase.Workers[i].End = phase.Start + phase.Workers[i].End
	}
	trial.Phases = slices.Insert(trial.Phases, 0, phase)
}
