package faults_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/test/teststore"
)

var (
	soakFaults = flag.Int("faults", 6, "how many faults TestSoak must land")
	soakSeed   = flag.Uint64("seed", 1, "the seed of TestSoak's first job")
)

// soakSummary is printed last of all.
var soakSummary string

// soakJobsAtOnce is more than a small machine has cores, since the jobs often wait for a timeout.
const soakJobsAtOnce = 3

// score is what a soak has come to.
type score struct {
	mu                          sync.Mutex
	landed                      map[blow]int
	faults, jobs, wrong, failed int
}

// next returns the number of another job, if one is needed.
func (c *score) next() (job int, needed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.faults >= *soakFaults || c.jobs >= 10**soakFaults || c.wrong+c.failed >= 3 {
		return 0, false
	}
	c.jobs++
	return c.jobs - 1, true
}

func (c *score) add(s *soak, passed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range s.landed {
		c.landed[b]++
		c.faults++
	}
	if s.wrong {
		c.wrong++
	} else if !passed {
		c.failed++
	}
}

// TestSoak runs jobs on the real program, and brings faults on them at random moments. A fault counts only if a
// master reports it, which it does only while the job runs.
func TestSoak(t *testing.T) {
	longIf(t, true)
	t.Parallel()
	c := &score{landed: map[blow]int{}}
	var running sync.WaitGroup
	for range soakJobsAtOnce {
		running.Go(func() {
			for job, needed := c.next(); needed; job, needed = c.next() {
				seed := *soakSeed + uint64(job)
				s := &soak{Rand: rand.New(rand.NewPCG(seed, 0)), faults: faultsPerJob}
				c.add(s, t.Run(fmt.Sprint("seed=", seed), s.run))
			}
		})
	}
	running.Wait()
	soakSummary = fmt.Sprintf("soak: %d faults in %d jobs, %d wrong outputs, %d jobs failed otherwise\n",
		c.faults, c.jobs, c.wrong, c.failed)
	for _, b := range slices.Sorted(maps.Keys(c.landed)) {
		soakSummary += fmt.Sprintf("soak kind: %d %s\n", c.landed[b], b)
	}
	if c.faults < *soakFaults {
		t.Errorf("only %d faults landed", c.faults)
	}
}

// soak is one job and its faults.
type soak struct {
	*rand.Rand
	*testJob
	faults int // that are tried
	// blows are those that may come next. Each disk's comes once, and first, since it needs runs yet to be written.
	blows, first []blow
	fuse         *process
	fill         func()
	landed       []blow
	wrong        bool
}

const faultsPerJob = 5

func (s *soak) plan(t *testing.T) {
	s.testJob = newJob(t, drawSetup(s.Rand))
	if s.store != nil && s.IntN(2) == 0 {
		s.store.faults.Fail(0.02,
			teststore.SlowDown, teststore.InternalError, teststore.Reset, teststore.LostAnswer, teststore.ShortBody,
		)
	}
	s.blows = append(slices.Repeat([]blow{workerKilled}, 5), workerStopped)
	if s.state {
		s.blows = append(s.blows, masterKilled, masterKilled, masterKilled, bothKilled, bothKilled,
			allKilled, allKilled,
			masterStopped)
		s.blows = append(s.blows, operatorsBlows...)
	}
	var canFill bool
	switch _, noFUSE := exec.LookPath("bindfs"); s.IntN(3) {
	case 0:
		if noFUSE == nil {
			s.fuse = s.spareOnFUSE(0)
			s.first = []blow{diskStalled}
		}
	case 1:
		if s.fill, canFill = s.spareOnTmpfs(0); canFill {
			s.first = []blow{diskFull}
		}
	}
}

func (s *soak) run(t *testing.T) {
	s.plan(t)
	t.Logf("%q", s.masterArgs())
	s.startMaster(soakStall)
	s.startRest()
	for range s.faults {
		b := append(s.first, s.blows[s.IntN(len(s.blows))])[0]
		if !s.awaitMoment(len(s.first) > 0) {
			break
		}
		t.Log(b)
		s.first = nil
		if s.strike(b) {
			s.landed = append(s.landed, b)
		}
		// Such a file makes the job fail at its end, and the workers then leave. A master that was killed just then
		// would be followed by one that waits for them.
		if slices.Contains([]blow{fileMoved, fileCopied, disksSwapped}, b) {
			break
		}
	}
	// The job may refuse a file that an operator has put in the wrong place, and must go on once that is gone.
	for s.removeStray() {
		s.resumeMaster(soakStall)
		s.startRest()
	}
	if s.master.wait() != 0 && !s.isOver() {
		t.Fatal("the job failed")
	}
	s.dismissWorkers()
	s.holdsNothing("tmp")
	s.holdsNothing("state")
	for _, w := range s.trial().Workers {
		// What a stalled call holds stays beside the next incarnation's memory.
		if w.PeakRSS > w.Memory*11/10 && s.fuse == nil && !hasRaceDetector() {
			t.Errorf("%s peaked at %d bytes, with a --memory of %d", w.Name, w.PeakRSS, w.Memory)
		}
	}
	s.wrong = true // until the checks have passed, since they may end the test
	s.wrong = !s.outputIsRight()
	if s.wrong {
		t.Error("the output is not the stable sort of the input")
	}
}

// isOver reports whether a master that was killed had already finished the job. It removes the rest of a journal
// that says so, as the next job there would.
func (s *soak) isOver() bool {
	files := glob(s.t, s.stateDir(), "*")
	if len(files) > 0 && bytes.Contains(readFile(s.t, files[len(files)-1]), []byte(`{"over":true}`)) {
		check(s.t, os.RemoveAll(s.stateDir()))
		files = nil
	}
	return s.state && len(files) == 0 && s.trial().Error == nil
}

// dismissWorkers ends those that came back too late for the job, and so wait for another master. What one that was
// away at the end has left is for the next job there to remove.
func (s *soak) dismissWorkers() {
	for i, w := range s.workers {
		select {
		case <-w.exited:
		case <-time.After(100 * time.Millisecond):
			w.signal(syscall.SIGTERM)
		}
		if w.wait() == 0 && w.stderr.count("left behind") == 0 {
			continue
		}
		s.t.Logf("worker %d was away at the end", i)
		for _, dir := range []string{s.path("tmp", i), s.path("tmp", 100+i), s.path("out", i)} {
			for _, hidden := range glob(s.t, dir, ".dsort-*") {
				check(s.t, os.RemoveAll(hidden))
			}
		}
	}
}

// awaitMoment waits for a random phase to be entered anew, or for a later one, and then a little more.
func (s *soak) awaitMoment(early bool) (running bool) {
	phases := []string{"sample:", "sort:", "sort:", "merge:", "merge:", "validate:"}
	pattern := strings.Join(phases[s.IntN(len(phases)):], "|")
	since := s.master.stderr.count(pattern)
	switch {
	case early:
		return s.master.until("the start", func() bool { return s.master.stderr.count(anyPhase) > 0 })
	case len(s.landed) > 0 && s.IntN(2) == 0:
		since = -1 // hard on the heels of the last fault
	}
	running = s.master.until("a phase", func() bool { return s.master.stderr.count(pattern) > since })
	// The longer mean reaches the part of the sort in which finished runs are being copied.
	mean := []time.Duration{20 * time.Millisecond, 150 * time.Millisecond}[s.IntN(2)]
	time.Sleep(time.Duration(s.ExpFloat64() * float64(mean)))
	return running && !s.master.hasExited()
}
