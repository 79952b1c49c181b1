package mrjob

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

const (
	// MaxReducers is the most output files of one job.
	MaxReducers = 10_000

	minSplit = 16_000_000
	maxSplit = 64_000_000
	// maxSplits is the most map tasks of one job.
	maxSplits = 2 * storage.MaxInputs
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
	var splits int64
	for _, f := range files {
		p.nameLens = append(p.nameLens, len(f.Path))
		splits += int64(p.splitsOf(f.Size, minSplit))
	}
	if splits > maxSplits {
		return 0, fmt.Errorf("the input makes %d splits, and the limit is %d; raise --split-size", splits, maxSplits)
	}
	return 0, nil
}

// splitsOf returns how many even splits a file makes, of about the target size unless the user chose one.
func (p *planner) splitsOf(size, target int64) int {
	switch {
	case p.job.WholeFiles || size == 0:
		return 1
	case p.options.SplitSize > 0:
		return int(divideUp(size, p.options.SplitSize))
	}
	return int(max(min((size+target/2)/target, size/minSplit), divideUp(size, maxSplit)))
}

func divideUp(n, by int64) int64 { return (n-1)/by + 1 }

// targetSplit returns the largest size that gives every slot equally many splits. Large splits give
// a combiner the most to work on.
func targetSplit(total int64, slots int) int64 {
	rounds := divideUp(max(total, 1), int64(slots)*maxSplit)
	return max(total/(int64(slots)*rounds), minSplit)
}

func (p *planner) Plan(roster job.Roster) (job.Plan, error) {
	lists := listBytes(roster.Files)
	slotsOf := func(m job.Member) int { return workerMemory{m.Budget, lists}.slots() }
	allSlots := 0
	for _, m := range roster.Members {
		allSlots += slotsOf(m)
	}
	total := storage.TotalSize(roster.Files)
	body := planBody{Reducers: cmp.Or(p.options.Reducers, min(allSlots, MaxReducers))}

	maps := job.Stage{Phase: resultfile.Map, Keep: sched.WithWorker, Slots: slotsOf}
	for file, f := range roster.Files {
		body.NameStarts = append(body.NameStarts, len(f.Path)-p.nameLens[file])
		n := p.splitsOf(f.Size, targetSplit(total, allSlots))
		for i := range n {
			start, end := parallel.Share(f.Size, n, i)
			payload, err := json.Marshal(split{File: file, Start: start, End: end})
			if err != nil {
				return job.Plan{}, err
			}
			maps.Tasks = append(maps.Tasks, job.TaskSpec{Pin: sched.Anyone, Payload: payload, Bytes: end - start})
		}
	}
	reduces := job.Stage{Phase: resultfile.Reduce, Keep: sched.OnDisk, Slots: slotsOf, Share: shareLongestRecord}
	for i := range body.Reducers {
		start, end := parallel.Share(total, body.Reducers, i)
		reduces.Tasks = append(reduces.Tasks, job.TaskSpec{Pin: sched.Anyone, Bytes: end - start})
	}
	encoded, err := json.Marshal(body)
	return job.Plan{Body: encoded, Stages: []job.Stage{maps, reduces}, Bytes: total}, err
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
