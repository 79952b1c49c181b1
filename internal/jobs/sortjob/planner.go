package sortjob

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/sink"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/sampler"
)

// planner is the master's half of the sort.
type planner struct {
	Options
	sink sink.Description // zero for partition files
	*division
	stages []job.Stage
	err    error // of encoding a payload
}

// NewPlanner returns the planner of a sort whose output is partition files.
func NewPlanner(options Options) job.Planner { return &planner{Options: options} }

func (p *planner) Kind() job.Type { return kindWith(p.Sink) }

func (p *planner) Config() (json.RawMessage, error) {
	if err := p.Layout.Check(); err != nil {
		return nil, err
	}
	return json.Marshal(p.InputRecords())
}

func (p *planner) InputRecords() input.Records {
	return input.Records{Layout: p.Layout, Raw: p.Raw}
}

func (p *planner) TakeShared(files []input.File) int64 { return input.TotalSize(files) }

func (p *planner) Plan(roster job.Roster) (plan job.Plan, err error) {
	if p.Sink != nil {
		p.sink = p.Sink.Describe()
	}
	known := sizing.Shape{
		Layout:  p.Layout,
		Origin:  p.Rules && p.Layout == record.Gensort,
		ToStore: roster.ToStore || p.sink.ToStore,
		Digests: !p.Alone || roster.Resumable,
	}
	p.division, err = divide(roster, known, cmp.Or(p.Grain, sizing.DefaultGrain), p.sink.InOrder)
	if err == nil && roster.Body != nil {
		p.Shape = sizing.Shape{Layout: p.Layout}
		err = json.Unmarshal(roster.Body, &p.Shape)
	}
	if err != nil {
		return plan, err
	}
	if p.Samples > 0 {
		p.stages = append(p.stages, p.sampleStage())
	}
	p.stages = append(p.stages, p.sortStage(), p.mergeStage())
	if p.sink.SlowFinish {
		task := p.task(syncStep, part{stretch: stretch{Count: p.Records}})
		p.stages = append(p.stages, job.Stage{Phase: resultfile.Sync, Slots: oneSlot, Tasks: []job.TaskSpec{task}})
	}
	if p.Validate {
		p.stages = append(p.stages, p.validateStage())
	}
	body, err := json.Marshal(p.Shape)
	plan = job.Plan{Body: body, Stages: p.stages, Records: p.Records, Bytes: p.Bytes(p.Records)}
	return plan, errors.Join(p.err, err)
}

func (p *planner) slots(rule func(sizing.Worker) int) func(job.Member) int {
	return func(m job.Member) int { return rule(p.hostOf(m)) }
}

// oneSlot suits tasks that use all the threads themselves.
func oneSlot(job.Member) int { return 1 }

func (p *planner) task(s step, on part) job.TaskSpec {
	payload, err := json.Marshal(assignment{s, on.stretch})
	p.err = errors.Join(p.err, err)
	return job.TaskSpec{Pin: on.pin, Payload: payload, Bytes: p.Bytes(on.Count), Rank: on.rank}
}

func (p *planner) tasks(s step, parts []part) []job.TaskSpec {
	tasks := make([]job.TaskSpec, len(parts))
	for i, on := range parts {
		tasks[i] = p.task(s, on)
	}
	return tasks
}

// mergeTasks returns a task for each partition, whose index is the partition's.
func (p *planner) mergeTasks() []job.TaskSpec {
	tasks := make([]job.TaskSpec, p.Partitions)
	task := p.task(mergeStep, part{})
	task.Bytes = p.Bytes(p.Records) / int64(p.Partitions)
	for i := range tasks {
		task.Pin = owner(p.Shape, i)
		tasks[i] = task
	}
	return tasks
}

func (p *planner) sampleStage() job.Stage {
	tasks := p.tasks(sampleStep, p.sampleParts())
	for i := range tasks {
		tasks[i].Bytes = p.Bytes(int64(p.Samples)) / int64(len(tasks))
	}
	return job.Stage{Phase: resultfile.Sample, Keep: sched.AtMaster, Tasks: tasks, Slots: oneSlot}
}

func (p *planner) sortStage() job.Stage {
	stage := job.Stage{
		Phase: resultfile.Sort, Keep: sched.WithWorker, Tasks: p.tasks(sortStep, p.chunks), Slots: p.slots(p.SortSlots),
	}
	if p.Samples > 0 {
		stage.Share = p.chooseSplitters
	}
	return stage
}

func (p *planner) chooseSplitters(ctx context.Context, drawn []job.Outcome) ([]byte, error) {
	size := 0
	for _, outcome := range drawn {
		size += len(outcome.Data)
	}
	samples := sampler.Points{KeySize: p.Layout.KeySize, Packed: make([]byte, 0, size)}
	for _, outcome := range drawn {
		samples.Packed = append(samples.Packed, outcome.Data...)
	}
	splitters, err := sampler.Splitters(ctx, samples, p.Partitions)
	return splitters.Packed, err
}

func (p *planner) mergeStage() job.Stage {
	stage := job.Stage{Phase: resultfile.Merge, Keep: sched.OnDisk, Tasks: p.mergeTasks(), Slots: p.slots(p.MergeSlots)}
	if p.Sink != nil {
		stage.Share = p.placePartitions
	}
	return stage
}

// placePartitions adds up the runs' cuts, which gives the rank at which each partition starts.
func (p *planner) placePartitions(_ context.Context, runs []job.Outcome) ([]byte, error) {
	starts := make([]int64, p.Partitions+1)
	for _, outcome := range runs {
		var cuts []int64
		if err := json.Unmarshal(outcome.Data, &cuts); err != nil {
			return nil, err
		}
		for i, cut := range cuts {
			starts[i] += cut
		}
	}
	return binary.Append(nil, binary.BigEndian, starts)
}

func (p *planner) Conclude(outcomes [][]job.Outcome, trial *resultfile.Trial) error {
	settings := &trial.Settings
	settings.RecordSize = p.Layout.Size
	settings.KeySize = p.Layout.KeySize
	settings.KeyOffset = p.Layout.KeyOffset
	settings.Key = p.Layout.Key
	for i, stage := range p.stages {
		var records int64
		for _, outcome := range outcomes[i] {
			records += outcome.Records
		}
		if stage.Keep != sched.AtMaster && records != p.Records {
			return fmt.Errorf("the %s phase gave %d records, but the input has %d", stage.Phase, records, p.Records)
		}
	}
	if p.Validate {
		return p.judge(outcomes[len(outcomes)-1], trial)
	}
	return nil
}
