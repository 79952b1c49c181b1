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

	"github.com/dsort/dsort/internal/sched"
)

var onlySeed = flag.Int64("seed", -1, "simulate only the schedule with this seed")

const schedules = 10_000

// TestSimulation drives the roster and the scheduler through random schedules of faults.
// See referee for what must hold.
func TestSimulation(t *testing.T) {
	first, last := int64(0), int64(schedules-1)
	if testing.Short() {
		last /= 5
	}
	if *onlySeed >= 0 {
		first, last = *onlySeed, *onlySeed
	}
	seen := map[string]int{}
	for seed := first; seed <= last; seed++ {
		w := newWorld(seed, seen)
		if err := w.run(); err != nil {
			t.Fatalf("%d workers, shared %v, at %v: %v\nreplay: go test ./internal/sched -run TestSimulation -seed %d",
				w.workers, w.shared, w.now, err, seed)
		}
	}
	t.Log(seen)
	for _, what := range []string{
		"crash", "wipe", "stall", "lost message", "duplicate", "damaged run", "backup", "kept file", "fenced commit",
		"stranger", "replaced life", "loss during the checks", "merge that outlived a loss", "sort beside a merge",
		"copy during the sort", "copy cut short", "merge from a copy of a lost run", "damaged copy",
	} {
		if seen[what] == 0 && *onlySeed < 0 {
			t.Errorf("no schedule had a %s", what)
		}
	}
}

// A master that takes a restarted worker's files on trust loses data, and the simulation must say so.
func TestSimulationFindsAPlantedBug(t *testing.T) {
	for seed := range int64(200) {
		w := newWorld(seed, map[string]int{})
		w.trustsBlindly = true
		if err := w.run(); err != nil && strings.Contains(err.Error(), "has no result") {
			return
		}
	}
	t.Error("no schedule noticed")
}

const (
	workerTimeout = 10 * time.Second
	tickEvery     = 500 * time.Millisecond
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

// world is a master's shell, its workers and the network between them, in simulated time.
type world struct {
	*rand.Rand
	agenda
	roster    *sched.Roster
	scheduler *sched.Scheduler
	referee   *referee
	stages    []sched.Stage
	workers   int
	shared    bool
	seen      map[string]int

	hosts    []*host
	sessions map[sched.WorkerID]*life
	lives    []*life // by LifeID, less one
	// reached has the lives that have reached their peers since the last change.
	reached map[*life]bool
	holders []run // of the map tasks, as last announced
	newRuns bool  // have been accepted since
	// calmFrom is when the faults stop, and failuresLeft keeps them from rightly ending the job.
	calmFrom      time.Duration
	failuresLeft  int
	trustsBlindly bool
}

func newWorld(seed int64, seen map[string]int) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen,
		sessions: map[sched.WorkerID]*life{}, failuresLeft: sched.MaxFailures - 1,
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
		stage := sched.Stage{Keep: keep}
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
	w.scheduler, w.referee = sched.New(w.stages, limits), newReferee(w.stages)
	w.roster = sched.NewRoster(sched.Rules{
		Workers: w.workers, Shared: w.shared, MaxWorkers: 10_000, Patience: limits.Absence,
	})
	return w
}

func (w *world) within(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d))) }

// unlucky reports whether a fault with a chance of one in n strikes now.
func (w *world) unlucky(n int) bool { return w.now < w.calmFrom && w.IntN(n*w.workers) == 0 }

func (w *world) run() error {
	for range w.workers {
		h := w.addHost()
		w.at(w.within(time.Second), func() { w.boot(h) })
	}
	w.calmFrom = 1 + w.within(time.Minute)
	for range w.IntN(8 + w.workers/20) {
		w.at(w.within(w.calmFrom), w.strike)
	}
	w.tick()
	for !w.referee.ended && w.referee.err == nil {
		if w.now > w.calmFrom+timeToEnd {
			return errors.New("the job does not end, though the faults have stopped")
		}
		w.next()
	}
	for i, stage := range w.stages {
		var want int64
		for j, size := range stage.Sizes {
			if state, _ := w.scheduler.Task(sched.TaskID{Stage: i, Index: j}); state == sched.Completed {
				want += size
			}
		}
		if w.scheduler.Progress(i) != want {
			return errors.New("a stage's progress is not the sum of its completed tasks")
		}
	}
	return w.referee.err
}

func (w *world) tick() {
	w.event(func() {
		w.roster.Tick(w.now)
		w.scheduler.Tick()
	})
	if w.newRuns && !w.shared && w.workers <= maxCopyingWorkers {
		w.announceHolders()
	}
	w.at(w.now+tickEvery, w.tick)
}

// event tells the roster or the scheduler something, and does what they ask for.
func (w *world) event(tell func()) {
	w.scheduler.Advance(w.now)
	tell()
	for _, c := range w.roster.Changes() {
		w.follow(c)
	}
	for _, o := range w.scheduler.Orders() {
		w.referee.judge(o)
		switch l := w.sessions[o.Worker]; {
		case w.referee.err != nil:
			return
		case o.Kind == sched.Enter && o.Task.Stage == reducing:
			w.announceHolders()
		case o.Kind == sched.Accept && o.Task.Stage == mapping:
			w.newRuns = true
		case o.Kind == sched.Start:
			if w.referee.attemptsAt[o.Task] > 1 {
				w.seen["backup"]++
			}
			if o.Task.Stage == mapping && o.Retry && w.referee.isMerging(o.Worker) {
				w.seen["sort beside a merge"]++
			}
			l.order(func() { l.start(o) })
		case o.Kind == sched.Cancel:
			l.order(func() { l.cancel(o.Attempt) })
		case o.Kind == sched.Grant:
			if w.referee.current == mapping {
				w.seen["merge that outlived a loss"]++
			}
			l.order(func() { l.commit(o) })
		case o.Kind == sched.Inspect:
			l.order(func() { l.inspect(o.Version) })
		}
	}
}

// announceHolders tells every worker where the runs are. A run that is lost or not yet made has no holder.
func (w *world) announceHolders() {
	holders := make([]run, len(w.stages[mapping].Pins))
	for i := range holders {
		id := sched.TaskID{Stage: mapping, Index: i}
		state, holder := w.scheduler.Task(id)
		if state != sched.Completed {
			holder = sched.Holder{}
		} else {
			holders[i] = run{w.sessions[holder.Worker], holder.Attempt}
		}
		if holder != w.referee.results[id] {
			w.referee.failf("reducers are sent to %v for %v, which %v has", holder, id, w.referee.results[id])
		}
	}
	w.holders, w.newRuns = holders, false
	for _, id := range slices.Sorted(maps.Keys(w.sessions)) {
		w.tellHolders(w.sessions[id])
	}
}

func (w *world) tellHolders(l *life) {
	holders := w.holders
	l.order(func() { l.learn(holders) })
}

// follow does what the roster asks for, and objects if that breaks its rules.
func (w *world) follow(c sched.Change) {
	var l *life
	if c.Life != 0 {
		l = w.lives[c.Life-1]
	}
	switch c.Kind {
	case sched.Admitted:
		w.admit(l, c.Worker)
	case sched.Lost:
		delete(w.sessions, c.Worker)
		w.referee.lose(c.Worker)
		w.scheduler.Lose(c.Worker)
		if w.referee.begun && w.workers <= maxCopyingWorkers {
			w.announceHolders()
		}
		if !w.referee.begun {
			w.reached = map[*life]bool{}
			w.seen["loss during the checks"]++
		}
	case sched.Dismissed:
		if l.current == l && !l.stranger {
			w.referee.failf("the latest life of host %d is dismissed: %w", l.host.id, c.Err)
		} else if !l.stranger {
			w.seen["replaced life"]++
		}
	case sched.Checking:
		for id := range sched.WorkerID(len(w.lives)) {
			if l := w.sessions[id]; l != nil {
				reached := w.reached
				l.order(func() { l.check(c.Round, reached) })
			}
		}
	case sched.Begun:
		if len(w.reached) < len(w.sessions) || !w.shared && len(w.sessions) < w.workers {
			w.referee.failf("the job begins with %d workers, of which %d have checked", len(w.sessions), len(w.reached))
		}
		w.referee.begun = true
		w.scheduler.Begin()
	case sched.Aborted:
		w.referee.failf("the job is aborted: %w", c.Err)
	}
}

func (w *world) admit(l *life, id sched.WorkerID) {
	if l.stranger || w.sessions[id] != nil || !w.shared && id != l.host.id {
		w.referee.failf("a life of host %d is admitted as worker %d", l.host.id, id)
	}
	l.id, w.sessions[id], w.reached = id, l, map[*life]bool{}
	kept := func(task sched.TaskID) bool { return l.files[task] }
	w.seen["kept file"] += len(l.files)
	w.referee.join(id, l.slots, kept)
	w.scheduler.Join(id, l.slots, func(task sched.TaskID) bool { return w.trustsBlindly || kept(task) })
	w.tellHolders(l)
}

func (w *world) lose(l *life) {
	w.event(func() { w.roster.Leave(l.number, errors.New("its connection closed")) })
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
