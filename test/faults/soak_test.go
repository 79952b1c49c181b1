package faults_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	soakFaults = flag.Int("faults", 3, "how many faults TestSoak must land")
	soakSeed   = flag.Uint64("seed", 1, "the seed of TestSoak's first job")
)

// soakSummary is printed last of all.
var soakSummary string

// TestSoak runs jobs on the real program, and kills or stops their workers at random moments. A fault
// counts only if the master reports the loss, which it does only while the job runs.
func TestSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("left to make test-long")
	}
	t.Parallel()
	var faults, jobs, wrong, failed int
	for ; faults < *soakFaults && jobs < 10**soakFaults && wrong+failed < 3; jobs++ {
		seed := *soakSeed + uint64(jobs)
		s := &soak{Rand: rand.New(rand.NewPCG(seed, 0))}
		ran := false
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { ran = true; s.run(t) })
		if !passed && !s.wrong {
			failed++
		}
		if !ran {
			return
		}
		faults += s.landed
		if s.wrong {
			wrong++
		}
	}
	soakSummary = fmt.Sprintf("soak: %d faults in %d jobs, %d wrong outputs, %d jobs failed otherwise\n",
		faults, jobs, wrong, failed)
	if faults < *soakFaults {
		t.Errorf("only %d faults landed", faults)
	}
}

// soak is one job and its faults.
type soak struct {
	*rand.Rand
	*testJob
	landed int
	wrong  bool
}

const faultsPerJob = 3

func (s *soak) run(t *testing.T) {
	setup := everySetup[s.IntN(len(everySetup))]
	setup.data, setup.timeout = []func() data{medium, large}[s.IntN(2)], shortTimeout
	for range 2 + s.IntN(3) {
		setup.shares = append(setup.shares, 1+s.IntN(8))
	}
	if s.IntN(2) == 0 {
		// On local storage, a worker with no input copies its peers' runs while they sort.
		setup.shares = append(setup.shares, 0)
	}
	s.testJob = newJob(t, setup)
	s.startMaster()
	s.startRest()
	for range faultsPerJob {
		if !s.awaitMoment() || !s.strike(s.IntN(len(s.workers))) {
			break
		}
		s.landed++
	}
	s.master.succeeds()
	// A worker that came back too late for the job waits for another master, and is told not to.
	for i, w := range s.workers {
		w.signal(syscall.SIGTERM)
		if w.wait() < 0 {
			s.sweep(i)
		}
	}
	s.holdsNothing("tmp")
	for _, w := range s.trial().Workers {
		if w.PeakRSS > w.Memory*11/10 {
			t.Errorf("%s peaked at %d bytes, with a --memory of %d", w.Name, w.PeakRSS, w.Memory)
		}
	}
	s.wrong = true // until the checks have passed, since they may end the test
	s.wrong = !s.outputIsRight()
	if s.wrong {
		t.Error("the output is not the stable sort of the input")
	}
}

// sweep removes the scratch of a worker that died as the job ended, as the next job there would.
func (s *soak) sweep(i int) {
	for _, kind := range []string{"tmp", "out"} {
		for _, scratch := range glob(s.t, s.path(kind, i), ".dsort-*") {
			check(s.t, os.RemoveAll(scratch))
		}
	}
}

// awaitMoment waits for a random phase to be entered anew, or for a later one, and then a little more.
func (s *soak) awaitMoment() (running bool) {
	phases := []string{"sample:", "sort:", "merge:", "merge:", "validate:"}
	pattern := strings.Join(phases[s.IntN(len(phases)):], "|")
	since := s.master.stderr.count(pattern)
	if s.landed > 0 && s.IntN(4) == 0 {
		since = -1 // hard on the heels of the last fault
	}
	running = s.master.until("a phase", func() bool { return s.master.stderr.count(pattern) > since })
	// The longer mean reaches the part of the sort in which finished runs are being copied.
	mean := []time.Duration{20 * time.Millisecond, 150 * time.Millisecond}[s.IntN(2)]
	time.Sleep(time.Duration(s.ExpFloat64() * float64(mean)))
	return running
}

// strike brings a fault on a worker, and reports whether it landed. Disks are wiped only after the
// master knows of the death: losing a partition of a job that has succeeded is not a fault of the job's.
func (s *soak) strike(i int) (landed bool) {
	victim, stop, loss := s.workers[i], s.IntN(6) == 0, losses[s.IntN(len(losses))]
	report := "lost worker"
	if !s.shared {
		report += ` \S+/out/` + strconv.Itoa(i)
	}
	// One that has only just been started must have joined, or there is no loss to report.
	allJoined := func() bool { return s.master.stderr.count(`worker \S+ (re)?joined`) >= s.landed }
	if !s.master.until("every worker", allJoined) {
		return false
	}
	before := s.master.stderr.count(report)
	s.t.Logf("%v: worker %d of %d, stop %v, loses %v", s.setup, i, len(s.workers), stop, loss)
	if stop {
		victim.signal(syscall.SIGSTOP)
		defer victim.signal(syscall.SIGCONT)
	} else {
		victim.kill()
	}
	landed = s.master.until("the loss", func() bool { return s.master.stderr.count(report) > before })
	if landed && !stop {
		s.wipe(i, loss...)
		s.startWorker(i)
	}
	return landed
}
