package mrjob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/sampler"
)

const (
	// MaxReducers is the most output files of one job.
	MaxReducers = 10_000

	// Splits of a size that the user chose get a task each, until there are enough tasks to even out the workers:
	// tasksEach for each slot, or manyTasks if that is more. Further splits share tasks. Every reducer reads a slice of
	// every task's run, so with many reducers, manySlices lowers manyTasks.
	tasksEach  = 16
	manyTasks  = 1000
	manySlices = 1_000_000
	// rankSteps turns a fraction of a lane into a rank.
	rankSteps = 1 << 30
)

// Options says how to divide a job. Zero values mean the defaults.
type Options struct {
	Reducers  int
	SplitSize int64
}

type planner struct {
	job     Job
	options Options
	// nameLens has the length of each file's name, from before the master made it absolute.
	nameLens []int
}

// NewPlanner returns the master's half of a job, which must be on shared storage.
func NewPlanner(job Job, options Options) job.Planner {
	return &planner{job: job, options: options}
}

func (p *planner) Kind() job.Type { return p.job.Kind() }

func (p *planner) Config() (json.RawMessage, error) {
	return json.Marshal(config{BuiltIn: p.job.builtIn, Flags: p.job.Flags.settle(), Encoding: p.job.Encoding.Name})
}

func (p *planner) InputRecords() input.Records { return input.Records{} }

func (p *planner) TakeShared(files []input.File) (outputBytes int64) {
	for _, f := range files {
		p.nameLens = append(p.nameLens, len(f.Path))
	}
	return 0
}

func (p *planner) Plan(roster job.Roster) (job.Plan, error) {
	memory := newWorkerMemory(roster.Files, roster.ToStore)
	slotsOf := func(m job.Member) int { return memory.within(m.Budget).slots(m.Budget.Threads) }
	// A map task that waits for its disk needs no core, so every disk can have one.
	disksEach := parallel.DivideUp(memory.disks, len(roster.Members))
	mapSlotsOf := func(m job.Member) int { return memory.within(m.Budget).slots(max(m.Budget.Threads, disksEach)) }
	var allSlots, mapSlots int
	for _, m := range roster.Members {
		allSlots += slotsOf(m)
		mapSlots += mapSlotsOf(m)
	}
	total := input.TotalSize(roster.Files)
	body, err := p.planBody(roster, allSlots, mapSlots)
	if err != nil {
		return job.Plan{}, err
	}
	if p.job.TotalOrder {
		body.Digits = len(strconv.Itoa(body.Reducers - 1))
	}

	mapping := job.Stage{Phase: resultfile.Map, Keep: sched.WithWorker, Slots: mapSlotsOf}
	splits := body.Cutting.list(roster.Files)
	for _, task := range p.mapTasks(splits, mapSlots, body.Reducers) {
		payload, err := json.Marshal(task.splitRange)
		if err != nil {
			return job.Plan{}, err
		}
		mapping.Tasks = append(mapping.Tasks, job.TaskSpec{
			Pin: sched.Anyone, Payload: payload, Bytes: splits.bytes(task.splitRange),
			Rank: int(task.fraction * rankSteps),
		})
	}
	reduces := job.Stage{Phase: resultfile.Reduce, Keep: sched.OnDisk, Slots: slotsOf, Share: concludeMaps}
	for i := range body.Reducers {
		start, end := parallel.Share(total, body.Reducers, i)
		reduces.Tasks = append(reduces.Tasks, job.TaskSpec{Pin: sched.Anyone, Bytes: end - start})
	}
	stages := []job.Stage{mapping, reduces}
	if body.Sampled {
		tasks, err := sampleTasks(roster.Files, body)
		if err != nil {
			return job.Plan{}, err
		}
		mapping.Share = p.shareSplitters(body.Reducers)
		sampling := job.Stage{Phase: resultfile.Sample, Keep: sched.AtMaster, Slots: mapSlotsOf, Tasks: tasks}
		stages = []job.Stage{sampling, mapping, reduces}
	}
	encoded, err := json.Marshal(body)
	return job.Plan{Body: encoded, Stages: stages, Bytes: total}, err
}

// planBody makes the decisions that the output depends on. A resumed job keeps them, whatever its workers are now.
func (p *planner) planBody(roster job.Roster, reduceSlots, mapSlots int) (body planBody, err error) {
	if roster.Body != nil {
		err := json.Unmarshal(roster.Body, &body)
		return body, err
	}
	body = planBody{
		Reducers: cmp.Or(p.options.Reducers, min(reduceSlots, MaxReducers)),
		Cutting: cutting{
			WholeFiles: p.job.WholeFiles || !p.job.Encoding.CanCut(),
			Chosen:     p.options.SplitSize,
			Target:     targetSplit(input.TotalSize(roster.Files), mapSlots),
		},
		Resumable: roster.Resumable,
	}
	for file, f := range roster.Files {
		body.NameStarts = append(body.NameStarts, len(f.Path)-p.nameLens[file])
	}
	body.Sampled = p.job.TotalOrder && body.Reducers > 1
	return body, body.Cutting.check(roster.Files)
}

// shareSplitters gives the map tasks their splitters. The master keeps those, for tasks that run again.
func (p *planner) shareSplitters(reducers int) func(context.Context, []job.Outcome) ([]byte, error) {
	return func(_ context.Context, outcomes []job.Outcome) ([]byte, error) {
		var samples [][]byte
		for _, outcome := range outcomes {
			samples = append(samples, outcome.Data)
		}
		splitters, err := sampler.WeightedSplitters(samples, p.job.Combine != nil, reducers)
		if err != nil {
			return nil, err
		}
		return json.Marshal(splitters)
	}
}

func (p *planner) mapTasks(splits splitList, slots, reducers int) []plannedTask {
	if p.options.SplitSize > 0 {
		return planEvenly(splits, max(tasksEach*slots, min(manyTasks, manySlices/reducers)))
	}
	return planLanes(splits, slots)
}

// Conclude counts the pairs that Map emitted as the job's records, and shows the job its counters.
func (p *planner) Conclude(outcomes [][]job.Outcome, trial *resultfile.Trial) error {
	mapped, reduced := outcomes[len(outcomes)-2], outcomes[len(outcomes)-1]
	for _, outcome := range mapped {
		trial.Records += outcome.Records
	}
	totals, err := sumCounters(slices.Concat(mapped, reduced))
	if len(totals) > 0 {
		trial.Counters = maps.Clone(totals)
	}
	if err != nil || p.job.Finish == nil {
		return err
	}
	finished := make(chan error, 1)
	detach(func() error { return p.job.Finish(totals) }, func(err error) { finished <- err })
	if err := <-finished; !errors.Is(err, errFinished) {
		return fmt.Errorf("the job's Finish: %w", err)
	}
	return nil
}
