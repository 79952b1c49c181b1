package sched_test

import (
	"container/heap"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
)

var (
	onlySeed  = flag.Int64("seed", -1, "simulate only the schedule with this seed")
	schedules = flag.Int64("schedules", 10_000, "how many schedules to simulate")
)

// TestSimulation drives the roster and the scheduler through random schedules of faults.
// See referee for what must hold.
func TestSimulation(t *testing.T) {
	first, last := int64(0), *schedules-1
	if *onlySeed >= 0 {
		first, last = *onlySeed, *onlySeed
	}
	const mostFailures = 10
	seen, failures := map[string]int{}, 0
	for seed := first; seed <= last && failures < mostFailures; seed++ {
		w := newWorld(seed, seen)
		if err := w.run(); err != nil {
			failures++
			t.Errorf("%d workers, shared %v, at %v: %v\nreplay: go test ./internal/engine/sched -run TestSimulation -seed %d",
				w.workers, w.shared, w.now, err, seed)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%s: %d", what, seen[what])
	}
	for _, what := range []string{
		"crash", "wipe", "stall", "lost message", "duplicate", "damaged run", "backup", "kept file", "fenced commit",
		"stranger", "replaced life", "loss during the checks", "merge that outlived a loss", "sort beside a merge",
		"copy during the sort", "copy cut short", "merge from a copy of a lost run", "damaged copy", "new address",
		"master killed", "master stopped", "master fenced", "power cut", "record lost", "master lost before the plan",
		"adopted result", "adopted attempt",
	} {
		if seen[what] == 0 && *onlySeed < 0 {
			t.Errorf("no schedule had a %s", what)
		}
	}
}

// plantedBug is a mistake of the master's, which the simulation must find.
type plantedBug string

const (
	trustsFiles    plantedBug = "has no result"
	grantsUnsynced plantedBug = "is in no journal"
	waitsForNobody plantedBug = "though a worker has finished it"
)

func TestSimulationFindsPlantedBugs(t *testing.T) {
	for _, bug := range []plantedBug{trustsFiles, grantsUnsynced, waitsForNobody} {
		found := false
		for seed := int64(0); seed < 2000 && !found; seed++ {
			w := newWorld(seed, map[string]int{})
			w.bug = bug
			err := w.run()
			found = err != nil && strings.Contains(err.Error(), string(bug))
		}
		if !found {
			t.Errorf("no schedule ended with %q", bug)
		}
	}
}

const (
	tickEvery = 500 * time.Millisecond
	// timeToEnd is far more than any job needs once the faults have stopped.
	timeToEnd = time.Hour
	// maxCopyingWorkers keeps the largest jobs quick: they hear of runs only when the merges start.
	maxCopyingWorkers = 20
)

// The stages of a simulated job.
const (
	sampling = iota
	mapping
	reducing
	checking
)

// world is a job's masters, its workers and the network between them, in simulated time.
type world struct {
	*rand.Rand
	agenda
	referee *referee
	stages  []sched.TaskSet
	workers int
	shared  bool
	seen    map[string]int

	master    *master       // the latest
	downUntil time.Duration // none answers before
	journal   journal
	hosts     []*host
	// sharedFiles are the partitions on shared storage.
	sharedFiles map[sched.TaskID]bool

	// calmFrom is when the faults stop, and failuresLeft keeps them from rightly ending the job.
	calmFrom     time.Duration
	failuresLeft int
	// sparesWorkers has the master killed, and no other fault, so that no finished task may ever be started again.
	sparesWorkers bool
	bug           plantedBug
}

func newWorld(seed int64, seen map[string]int) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen, sharedFiles: map[sched.TaskID]bool{},
		failuresLeft: sched.MaxFailures - 1, sparesWorkers: seed%8 == 3,
	}
	w.workers, w.shared = 1+w.IntN(6), w.IntN(2) == 0
	switch {
	case seed%1000 >= 998:
		w.workers, w.shared = 1000, seed%2 == 0
	case seed%100 == 99:
		w.workers = 10 + w.IntN(90)
	}
	keeps := []sched.Keep{
		sampling: sched.AtMaster, mapping: sched.WithWorker, reducing: sched.OnDisk, checking: sched.AtMaster,
	}
	for _, keep := range keeps[:checking+w.IntN(2)] {
		stage := sched.TaskSet{Keep: keep}
		for pin := range sched.WorkerID(w.workers) {
			if w.shared {
				pin = sched.Anyone
			}
			stage.Pins = append(stage.Pins, slices.Repeat([]sched.WorkerID{pin}, w.IntN(4))...)
		}
		for i := range stage.Pins {
			stage.Sizes = append(stage.Sizes, int64(i+1))
		}
		w.stages = append(w.stages, stage)
	}
	w.referee = newReferee(w.stages)
	return w
}

func (w *world) within(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

// unlucky reports whether a fault with a chance of one in n strikes a worker now.
func (w *world) unlucky(n int) bool {
	return w.now < w.calmFrom && !w.sparesWorkers && w.IntN(n*w.workers) == 0
}

func (w *world) run() error {
	w.startMaster()
	for range w.workers {
		h := w.addHost()
		w.at(w.within(time.Second), func() { w.boot(h) })
	}
	w.calmFrom = 1 + w.within(time.Minute)
	for i := w.IntN(8 + w.workers/20); i > 0 && !w.sparesWorkers; i-- {
		w.at(w.within(w.calmFrom), w.strike)
	}
	for range 1 + w.IntN(3) {
		w.at(w.within(w.calmFrom), w.strikeMaster)
	}
	for !w.referee.ended && w.referee.err == nil {
		if w.now > w.calmFrom+timeToEnd {
			return errors.New("the job does not end, though the faults have stopped")
		}
		w.next()
	}
	scheduler := w.master.scheduler
	for i, stage := range w.stages {
		var want int64
		for j, size := range stage.Sizes {
			if state, _ := scheduler.Task(sched.TaskID{Stage: i, Index: j}); state == sched.Completed {
				want += size
			}
		}
		if scheduler.Progress(i) != want {
			return errors.New("a stage's progress is not the sum of its completed tasks")
		}
	}
	return w.referee.err
}

// agenda runs actions in order of time, and those of one time in the order added.
type agenda struct {
	now     time.Duration
	added   int
	pending actions
}

type action struct {
	time   time.Duration
	number int
	do     func()
}

func (a *agenda) at(t time.Duration, do func()) {
	a.added++
	heap.Push(&a.pending, &action{t, a.added, do})
}

func (a *agenda) next() {
	first := heap.Pop(&a.pending).(*action)
	a.now = max(a.now, first.time)
	first.do()
}

type actions []*action

func (h actions) Len() int      { return len(h) }
func (h actions) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *actions) Push(x any)   { *h = append(*h, x.(*action)) }

func (h actions) Less(i, j int) bool {
	return h[i].time < h[j].time || h[i].time == h[j].time && h[i].number < h[j].number
}

func (h *actions) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func failure(blame sched.Blame, input int) sched.Failure {
	return sched.Failure{Blame: blame, Input: input, Err: fmt.Errorf("simulated failure with blame %d", blame)}
}
