package journal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// History is what the earlier masters of a job have decided.
type History struct {
	// Port is where the last master listened, or zero.
	Port uint16
	// Plan is nil if the job has not begun, and then there is nothing more. Tasks has its tasks, by stage.
	Plan    *Division
	Tasks   [][]task.Spec
	Workers []Worker
	Shares  map[int][]byte // by stage
	Results []Won          // in the order in which they were recorded
	Faults  []resultfile.Fault
	// Whole is set if the job has succeeded, and WholeIn is the boot of the host on which its master recorded that.
	Whole   *Whole
	WholeIn string

	// checks has the indexes in Results of the results from the stages after the files, as far as they still count.
	checks    []int
	fileStage int // zero until a file has had a grant
}

// Worker is a member of the job, as the last master knew it.
type Worker struct {
	Member
	Latest Incarnation
	// Incarnations counts how often it has joined, other than to greet a new master.
	Incarnations int
	// Present says that it has joined, and has not been lost since.
	Present bool
}

// Won is a result, with what the other records say about it.
type Won struct {
	*Result
	By task.IncarnationID
	// Void says that the result is about a file which has been replaced since.
	Void bool
}

// Replay goes through the records of earlier masters in order. It does no I/O, and fails if they contradict each other.
func (j *Journal) Replay() (*History, error) {
	h := &History{Shares: map[int][]byte{}}
	for _, r := range j.Past {
		if err := h.apply(r); err != nil {
			return nil, &DamageError{Path: j.Dir, What: err.Error()}
		}
	}
	return h, nil
}

// HasGrants reports whether some task has been allowed to commit its output.
func (h *History) HasGrants() bool {
	return slices.ContainsFunc(h.Results, func(r Won) bool { return r.Granted })
}

func (h *History) apply(r Record) error {
	switch {
	case r.Header != nil && h.Whole == nil:
		h.WholeIn = r.Header.Boot
	case r.Port != 0:
		h.Port = r.Port
	case r.Plan != nil:
		return h.begin(r.Plan)
	case r.Incarnation != nil:
		return h.join(*r.Incarnation)
	case r.Lost != nil && h.hasWorker(*r.Lost):
		h.Workers[*r.Lost].Present = false
	case r.Share != nil:
		h.Shares[r.Share.Stage] = r.Share.Data
	case r.Result != nil:
		return h.addResult(r.Result)
	case r.Fault != nil && r.Fault.Index == len(h.Faults):
		h.Faults = append(h.Faults, r.Fault.Fault)
	case r.Fault != nil && r.Fault.Index >= 0 && r.Fault.Index < len(h.Faults):
		h.Faults[r.Fault.Index] = r.Fault.Fault
	case r.Whole != nil:
		h.Whole = r.Whole
	}
	return nil
}

func (h *History) hasWorker(id sched.WorkerID) bool { return id >= 0 && int(id) < len(h.Workers) }

func (h *History) begin(plan *Division) error {
	if len(plan.Members) == 0 {
		return errors.New("its job has no workers")
	}
	h.Plan = plan
	for _, rows := range plan.Stages {
		h.Tasks = append(h.Tasks, unpackTasks(rows))
	}
	for _, member := range plan.Members {
		h.Workers = append(h.Workers, Worker{Member: member})
	}
	for _, incarnation := range plan.Incarnations {
		if err := h.join(incarnation); err != nil {
			return err
		}
	}
	return nil
}

func (h *History) join(joined Incarnation) error {
	if joined.Member != nil && int(joined.Worker) == len(h.Workers) {
		h.Workers = append(h.Workers, Worker{Member: *joined.Member})
	}
	if !h.hasWorker(joined.Worker) {
		return fmt.Errorf("it has no worker %d", joined.Worker)
	}
	w := &h.Workers[joined.Worker]
	if !w.Present || w.Latest.ID != joined.ID {
		w.Incarnations++
	}
	w.Latest = joined
	w.Present = true
	return nil
}

func (h *History) addResult(r *Result) error {
	id := r.Task
	if id.Stage < 0 || id.Stage >= len(h.Tasks) || id.Index < 0 || id.Index >= len(h.Tasks[id.Stage]) ||
		!h.hasWorker(r.Worker) {
		return fmt.Errorf("attempt %d is at no task of the job", r.Attempt)
	}
	if r.File != nil {
		r.File.Hidden = h.Plan.Replaces
	}
	if r.Granted {
		h.Whole = nil
		h.fileStage = id.Stage
		h.voidChecks(h.pinOf(id))
	} else if h.fileStage > 0 && id.Stage > h.fileStage {
		h.checks = append(h.checks, len(h.Results))
	}
	h.Results = append(h.Results, Won{Result: r, By: h.Workers[r.Worker].Latest.ID})
	return nil
}

func (h *History) pinOf(id sched.TaskID) sched.WorkerID { return h.Tasks[id.Stage][id.Index].Pin }

// voidChecks does what the scheduler did at a grant: it forgets what was found out about the files with the same pin.
func (h *History) voidChecks(pin sched.WorkerID) {
	h.checks = slices.DeleteFunc(h.checks, func(i int) bool {
		h.Results[i].Void = h.pinOf(h.Results[i].Task) == pin
		return h.Results[i].Void
	})
}
