package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/bench/internal/sorter"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/validation"
)

// sorterTrial is one trial of a sorter other than dsort.
type sorterTrial struct {
	*stage
	configuration
	// want is the records of the input.
	want       gensort.Summary
	trial      resultfile.Trial
	clockStart time.Time
}

// runSorter returns the trial, and when its clock started. A trial that has failed has no time.
func (g *group) runSorter(ctx context.Context, c configuration) (resultfile.Trial, time.Time, error) {
	s, err := g.newStage(c.dataset)
	if err != nil {
		return g.unstarted(c, err), time.Now(), err
	}
	t := &sorterTrial{stage: s, configuration: c}
	if err = s.build(ctx, c.dataset); err == nil {
		err = t.run(ctx)
	}
	if err = cluster.Explain(ctx, errors.Join(err, s.remove(ctx))); err != nil {
		failed := g.unstarted(c, err)
		failed.Started = t.trial.Started
		failed.Valid = t.trial.Valid
		failed.Records = max(failed.Records, t.want.Records)
		failed.Bytes = failed.Records * int64(c.recordSize)
		failed.Workers = g.describe()
		return failed, time.Now(), err
	}
	if t.trial.SettleCold() != "" {
		g.noteOnce(fmt.Sprintf("warning: for sorter %s, %s, so its trial is not cold", c.sorter.Name,
			t.trial.DeviceEvidence().Lack()))
	}
	return t.trial, t.clockStart, nil
}

func (t *sorterTrial) run(ctx context.Context) error {
	if err := t.learnInput(ctx); err != nil {
		return err
	}
	before, err := t.stamps(ctx, !t.Warm)
	if err != nil {
		return err
	}
	err = t.measure(ctx)
	if ctx.Err() != nil {
		return err
	}
	// A sorter that has failed may have spoilt the input for the others too.
	if change := t.checkInput(ctx, before); change != nil && err != nil {
		err = fmt.Errorf("%w; it also %w", err, change)
	} else if change != nil {
		err = change
	}
	if err == nil {
		err = t.checkOutput(ctx)
	}
	if err != nil {
		return fmt.Errorf("sorter %s %w", t.sorter.Name, err)
	}
	return nil
}

// learnInput finds the count and the checksum that the output must have. A user's own data is read once for that.
func (t *sorterTrial) learnInput(ctx context.Context) error {
	if made := t.generated[t.id]; made != nil {
		t.want = gensort.Summary{Records: t.records(), Checksum: made.checksum}
		return nil
	}
	if _, isKnown := t.summaries[t.id]; !isKnown {
		found, err := t.validate(ctx, t.input)
		if err != nil {
			return err
		}
		t.summaries[t.id] = found.Summary
	}
	t.want = t.summaries[t.id]
	return nil
}

// measure runs the command, and stops the clock once its processes have ended and its output is on the disks.
func (t *sorterTrial) measure(ctx context.Context) error {
	command, err := sorter.Prepare(t.sorter.Command, t.environment(t.dataset))
	if err != nil {
		return err
	}
	defer command.Close()
	t.display.Close()
	t.display.Note(fmt.Sprintf("%s: %s by %s", resultfile.Sort,
		humanize.Bytes(uint64(t.want.Records)*uint64(t.recordSize)), t.sorter.Name))
	watch, err := t.startWatch(ctx, t.settings(t.configuration), t.want.Records, t.recordSize)
	if err != nil {
		return err
	}
	t.clockStart = watch.accounts.Zero
	t.trial.Started = watch.accounts.Trial.Started
	err = watch.during(ctx, command)
	// Even a command that has failed must leave nothing running.
	if !t.cluster.IsLocal() {
		err = errors.Join(err, t.settle(ctx))
	}
	if err != nil {
		return err
	}
	written, err := ask(ctx, t.group, hostdata.Finish, func(w *cluster.Worker) sorter.FinishRequest {
		outputs := slices.DeleteFunc(t.ownOf(w, t.outputs...), location.IsObject)
		return sorter.FinishRequest{Outputs: outputs, Sync: !t.NoSync}
	})
	if err != nil {
		return fmt.Errorf("left an output that cannot be used: %w", err)
	}
	t.trial, err = watch.stop(ctx, written)
	return err
}

// validate reads some of the stage's directories or prefixes, on all hosts at once.
func (t *sorterTrial) validate(ctx context.Context, paths ...string) (validation.Result, error) {
	byAgent := map[*cluster.Agent][]string{}
	for _, w := range t.stage.workers {
		byAgent[w.Agent] = t.ownOf(w, paths...)
		if t.isShared() {
			byAgent[w.Agent] = paths // all hosts see them, and share the reading
		}
	}
	var format gensort.Format
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = t.layoutOf(t.dataset).Options()
	return validation.OnCluster(ctx, t.cluster, validation.Request{
		Paths: func(agent int) []string { return byAgent[t.cluster.Agents[agent]] }, MayLack: true, Format: format,
		Raw: true, Threads: t.stage.workers[0].Budget.UsableThreads(),
		Listed: func(bytes int64) {
			t.progress.Store(0)
			t.display.Phase(resultfile.Validate, bytes)
		},
	})
}

func (t *sorterTrial) checkOutput(ctx context.Context) error {
	start := time.Since(t.clockStart).Seconds()
	found, err := t.validate(ctx, t.outputs...)
	if err != nil && (ctx.Err() != nil || call.IsLost(err)) {
		return fmt.Errorf("could not be validated: %w", err)
	}
	switch {
	case err != nil && t.kind == gensort.Binary:
		err = fmt.Errorf("wrote an output that is not valid: %w; if it sorts lines, give --data ascii", err)
	case err != nil:
		err = fmt.Errorf("wrote an output that is not valid: %w", err)
	default:
		err = faultOf(found, t.want)
	}
	t.trial.Valid = new(err == nil)
	t.trial.Checksum = found.Summary.Checksum.String()
	t.trial.DuplicateKeys = &found.Summary.Duplicates
	t.trial.Phases = append(t.trial.Phases, resultfile.Phase{
		Name: resultfile.Validate, Start: start, Seconds: time.Since(t.clockStart).Seconds() - start,
		Work: resultfile.Work{Bytes: t.trial.Bytes, ReadBytes: t.trial.Bytes},
	})
	return err
}

// faultOf says what is wrong with an output, as the end of a sentence about its sorter.
func faultOf(found validation.Result, want gensort.Summary) error {
	got := found.Summary
	switch {
	case got.Records == 0 && want.Records > 0:
		return errors.New("wrote no records in $DSORT_OUTPUT")
	case got.Records < want.Records:
		return fmt.Errorf("lost records: its output has %s of %s", humanize.Comma(got.Records),
			humanize.Comma(want.Records))
	case got.Records > want.Records:
		return fmt.Errorf("added records: its output has %s, and the input %s", humanize.Comma(got.Records),
			humanize.Comma(want.Records))
	case got.Checksum != want.Checksum:
		return fmt.Errorf("altered records: its output has the checksum %v, and the input %v", got.Checksum,
			want.Checksum)
	case found.Unordered != nil:
		return fmt.Errorf("left records out of order, first at %v", found.Unordered)
	}
	return nil
}
