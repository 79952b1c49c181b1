package sortjob

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/dsort/dsort/internal/cluster"
	"github.com/dsort/dsort/internal/input"
	"github.com/dsort/dsort/internal/result"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/sampler"
)

// planner is the master's half of the sort.
type planner struct {
	Options
	sink   sink // nil for partition files
	sync   bool // the sink is to be synced
	bounds grain

	*division
	stages []cluster.Stage
	err    error // of encoding a payload
}

// NewPlanner returns the planner of a sort whose output is partition files.
func NewPlanner(options Options) cluster.Planner { return &planner{Options: options} }

func (p *planner) Kind() cluster.Kind { return kindWith(p.sink) }

func (p *planner) Config() (json.RawMessage, error) {
	if err := p.Layout.Check(); err != nil {
		return nil, err
	}
	return json.Marshal(p.Layout)
}

func (p *planner) CheckShared(files []input.File) (int64, error) {
	return input.Bytes(files), input.CheckFiles(files, p.Layout)
}

func (p *planner) Plan(roster cluster.Roster) (plan cluster.Plan, err error) {
	if p.division, err = divide(roster, p.Layout, cmp.Or(p.bounds, defaultGrain), p.sink != nil && p.sink.inOrder()); err != nil {
		return plan, err
	}
	if p.Samples > 0 {
		p.stages = append(p.stages, p.sampleStage())
	}
	p.stages = append(p.stages, p.sortStage(), p.mergeStage())
	if p.sync {
		task := p.task(syncStep, part{stretch: stretch{Count: p.Records}})
		p.stages = append(p.stages, cluster.Stage{Phase: result.Sync, Slots: oneSlot, Tasks: []cluster.TaskSpec{task}})
	}
	if p.Validate {
		p.stages = append(p.stages, p.validateStage())
	}
	body, err := json.Marshal(p.shape)
	return cluster.Plan{Body: body, Stages: p.stages, Records: p.Records, Bytes: p.bytes(p.Records)}, cmp.Or(p.err, err)
}

// oneSlot suits tasks that use all the threads themselves.
func oneSlot(cluster.Member) int { return 1 }

func (p *planner) task(s step, on part) cluster.TaskSpec {
	payload, err := json.Marshal(assignment{s, on.stretch})
	p.err = cmp.Or(p.err, err)
	return cluster.TaskSpec{Pin: on.pin, Payload: payload, Bytes: p.bytes(on.Count)}
}

func (p *planner) tasks(s step, parts []part) []cluster.TaskSpec {
	tasks := make([]cluster.TaskSpec, len(parts))
	for i, on := range parts {
		tasks[i] = p.task(s, on)
	}
	return tasks
}

// partitionTasks returns a task for each partition, which knows it by its own index.
func (p *planner) partitionTasks(s step) []cluster.TaskSpec {
	tasks := make([]cluster.TaskSpec, p.Partitions)
	task := p.task(s, part{})
	for i := range tasks {
		task.Pin, task.Bytes = p.owner(i), p.bytes(p.Records)/int64(p.Partitions)
		tasks[i] = task
	}
	return tasks
}

func (p *planner) sampleStage() cluster.Stage {
	tasks := p.tasks(sampleStep, p.sampleParts())
	for i := range tasks {
		tasks[i].Bytes = p.bytes(int64(p.Samples)) / int64(len(tasks))
	}
	return cluster.Stage{Phase: result.Sample, Keep: sched.AtMaster, Tasks: tasks, Slots: oneSlot}
}

func (p *planner) sortStage() cluster.Stage {
	stage := cluster.Stage{Phase: result.Sort, Keep: sched.WithWorker, Tasks: p.tasks(sortStep, p.chunks), Slots: p.sortSlots}
	if p.Samples > 0 {
		stage.Share = p.chooseSplitters
	}
	return stage
}

func (p *planner) chooseSplitters(ctx context.Context, drawn []cluster.Outcome) ([]byte, error) {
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

func (p *planner) mergeStage() cluster.Stage {
	stage := cluster.Stage{Phase: result.Merge, Keep: sched.OnDisk, Tasks: p.partitionTasks(mergeStep), Slots: p.mergeSlots}
	if p.sink != nil {
		stage.Share = p.placePartitions
	}
	return stage
}

// placePartitions adds up the runs' cuts, which gives the rank at which each partition starts.
func (p *planner) placePartitions(_ context.Context, runs []cluster.Outcome) ([]byte, error) {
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
	return json.Marshal(starts)
}

func (p *planner) Conclude(outcomes [][]cluster.Outcome, trial *result.Trial) error {
	trial.Settings.RecordSize, trial.Settings.KeySize, trial.Settings.KeyOffset = p.Layout.Size, p.Layout.KeySize, p.Layout.KeyOffset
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
	if p.sink != nil {
		return p.sink.commit(trial)
	}
	return nil
}
