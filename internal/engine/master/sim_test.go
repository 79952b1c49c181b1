package master

import (
	"container/heap"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/engine/grants"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

var (
	onlySeed  = flag.Int64("seed", -1, "simulate only the schedule with this seed")
	schedules = flag.Int64("schedules", 2000, "how many schedules to simulate")
)

// TestSimulation drives the real master through random schedules of faults.
// See referee for what must hold.
func TestSimulation(t *testing.T) {
	first, last := int64(0), *schedules-1
	if *onlySeed >= 0 {
		first, last = *onlySeed, *onlySeed
	}
	const mostFailures = 10
	seen, failures := map[string]int{}, 0
	for seed := first; seed <= last && failures < mostFailures; seed++ {
		w := newWorld(t, seed, seen)
		if err := w.run(); err != nil {
			failures++
			t.Errorf("%d workers, shared %v, at %v: %v\n"+
				"replay: go test ./internal/engine/master -run TestSimulation -seed %d",
				w.workers, w.shared, w.now, err, seed)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%s: %d", what, seen[what])
	}
	for _, what := range []string{
		"crash", "wipe", "stall", "lost message", "duplicate", "damaged run", "backup", "kept file", "fenced commit",
		"stranger", "replaced incarnation", "loss during the checks", "merge that outlived a loss",
		"sort beside a merge",
		"copy during the sort", "copy cut short", "merge from a copy of a lost run", "damaged copy", "new address",
		"master killed", "master stopped", "master fenced", "power cut", "record lost", "master lost before the plan",
		"adopted result", "adopted attempt", "spoilt file", "file from a backup", "proved file", "failed proof",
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
	forgetsMoves   plantedBug = "is dismissed"
)

func (bug plantedBug) plant(m *master) {
	switch bug {
	case trustsFiles:
		m.grants.NeedsProof = func(*grants.Grant) bool { return false }
	case waitsForNobody:
		m.WorkerTimeout = 0
	case forgetsMoves:
		m.Journal.Past = slices.DeleteFunc(m.Journal.Past, func(r journal.Record) bool {
			return r.Incarnation != nil && r.Incarnation.Member == nil
		})
	}
}

func TestSimulationFindsPlantedBugs(t *testing.T) {
	for _, bug := range []plantedBug{trustsFiles, grantsUnsynced, waitsForNobody, forgetsMoves} {
		found := false
		for seed := int64(0); seed < 900 && !found; seed++ {
			w := newWorld(t, seed, map[string]int{})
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
	workerTimeout = 10 * time.Second
	tickEvery     = 500 * time.Millisecond
	// timeToEnd is far more than any job needs once the faults have stopped.
	timeToEnd = time.Hour
	// maxCopyingWorkers keeps the largest jobs quick: their workers copy no runs.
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
	tb *testing.T
	*rand.Rand
	agenda
	referee *referee
	stages  []sched.TaskSet
	workers int
	shared  bool
	seen    map[string]int

	latest *simMaster
	epoch  sched.Epoch
	// conn stands for every socket. Nothing is sent on it.
	conn      *protocol.Conn
	processes []*process    // by incarnation, less one
	downUntil time.Duration // none answers before
	journal   simJournal
	hosts     []*host
	// sharedFiles are the partitions on shared storage.
	sharedFiles map[int]*simFile

	// calmFrom is when the faults stop, and failuresLeft keeps them from rightly ending the job.
	calmFrom     time.Duration
	failuresLeft int
	// sparesWorkers has the master killed, and no other fault, so that no finished task may ever be started again.
	sparesWorkers bool
	bug           plantedBug
}

func newWorld(tb *testing.T, seed int64, seen map[string]int) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(uint64(seed), 0)), seen: seen, sharedFiles: map[int]*simFile{}, tb: tb,
		failuresLeft: sched.MaxFailures - 1, sparesWorkers: seed%8 == 3,
	}
	w.journal.world = w
	w.workers = 1 + w.IntN(6)
	w.shared = w.IntN(2) == 0
	switch {
	case seed%1000 >= 998:
		w.workers = 1000
		w.shared = seed%2 == 0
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

// run gives the master a clock that moves only with the agenda.
func (w *world) run() (err error) {
	synctest.Test(w.tb, func(*testing.T) { err = w.runJob() })
	return err
}

func (w *world) runJob() error {
	socket, _ := net.Pipe()
	w.conn = protocol.NewConn(socket, 0)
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
	if w.referee.err != nil {
		return w.referee.err
	}
	if err := w.latest.real.conclude(context.Background()); err != nil {
		return err
	}
	if trial := w.latest.real.ledger.Close(nil); len(trial.Partitions) != len(w.stages[reducing].Pins) {
		return fmt.Errorf("the trial has %d partitions", len(trial.Partitions))
	}
	scheduler := w.latest.real.scheduler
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
	if first.time > a.now {
		time.Sleep(first.time - a.now)
		a.now = first.time
	}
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
