package mrjob

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

const (
	// MaxReducers is the most output files of one job.
	MaxReducers = 10_000

	// maxSingleTasks is the most splits of a size that the user chose which each get a task of their own.
	maxSingleTasks = 2 * storage.MaxInputs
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

func (p *planner) Kind() job.Kind                   { return p.job.Kind() }
func (p *planner) Config() (json.RawMessage, error) { return json.Marshal(config{p.job.builtIn}) }

func (p *planner) CheckShared(files []storage.Input) (outputBytes int64, err error) {
	for _, f := range files {
		p.nameLens = append(p.nameLens, len(f.Path))
	}
	return 0, nil
}

func (p *planner) Plan(roster job.Roster) (job.Plan, error) {
	memory := newWorkerMemory(roster.Files)
	slotsOf := func(m job.Member) int { return memory.within(m.Budget).slots(m.Budget.Threads) }
	// A map task that waits for its disk needs no core, so every disk can have one.
	_, devices := devicesOf(roster.Files)
	disksEach := int(divideUp(int64(min(len(devices), maxDevices)), int64(len(roster.Members))))
	mapSlotsOf := func(m job.Member) int { return memory.within(m.Budget).slots(max(m.Budget.Threads, disksEach)) }
	var allSlots, mapSlots int
	for _, m := range roster.Members {
		allSlots += slotsOf(m)
		mapSlots += mapSlotsOf(m)
	}
	total := storage.TotalSize(roster.Files)
	body := planBody{
		Reducers: cmp.Or(p.options.Reducers, min(allSlots, MaxReducers)),
		Cutting: cutting{
			WholeFiles: p.job.WholeFiles, Chosen: p.options.SplitSize, Target: targetSplit(total, mapSlots),
		},
	}
	for file, f := range roster.Files {
		body.NameStarts = append(body.NameStarts, len(f.Path)-p.nameLens[file])
	}

	maps := job.Stage{Phase: resultfile.Map, Keep: sched.WithWorker, Slots: mapSlotsOf}
	splits := body.Cutting.list(roster.Files)
	for _, task := range p.mapTasks(splits, mapSlots) {
		payload, err := json.Marshal(task.splitRange)
		if err != nil {
			return job.Plan{}, err
		}
		maps.Tasks = append(maps.Tasks, job.TaskSpec{
			Pin: sched.Anyone, Payload: payload, Bytes: splits.bytes(task.splitRange),
			Rank: int(task.fraction * rankSteps),
		})
	}
	reduces := job.Stage{Phase: resultfile.Reduce, Keep: sched.OnDisk, Slots: slotsOf, Share: shareLongestRecord}
	for i := range body.Reducers {
		start, end := parallel.Share(total, body.Reducers, i)
		reduces.Tasks = append(reduces.Tasks, job.TaskSpec{Pin: sched.Anyone, Bytes: end - start})
	}
	encoded, err := json.Marshal(body)
	return job.Plan{Body: encoded, Stages: []job.Stage{maps, reduces}, Bytes: total}, err
}

func (p *planner) mapTasks(splits splitList, slots int) []plannedTask {
	if p.options.SplitSize > 0 && splits.len() <= maxSingleTasks {
		return planSingly(splits)
	}
	return planLanes(splits, slots)
}

// shareLongestRecord tells reducers how much memory one record may need.
func shareLongestRecord(_ context.Context, maps []job.Outcome) ([]byte, error) {
	var longest uint64
	for _, outcome := range maps {
		size, _ := binary.Uvarint(outcome.Data)
		longest = max(longest, size)
	}
	return binary.AppendUvarint(nil, longest), nil
}

// Conclude counts the pairs that Map emitted as the job's records.
func (p *planner) Conclude(outcomes [][]job.Outcome, trial *resultfile.Trial) error {
	for _, outcome := range outcomes[mapStage] {
		trial.Records += outcome.Records
	}
	return nil
}
