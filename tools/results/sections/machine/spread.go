package machine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/exp/trace"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// spread is how the work of one phase was divided. Work is time that a goroutine ran, or spent in a system call.
type spread struct {
	work, serial time.Duration
	goroutines   map[trace.GoID]time.Duration
	locks        map[string]time.Duration // waited for, by the function that locks
	links        map[int]int64            // bytes sent so far
}

// shares are percentages.
type shares struct{ serial, goroutine, lock, link float64 }

func (s *spread) shares() shares {
	var sent int64
	for _, bytes := range s.links {
		sent += bytes
	}
	percent := func(part time.Duration) float64 { return 100 * float64(part) / float64(s.work) }
	return shares{
		serial: percent(s.serial), goroutine: percent(largest(s.goroutines)), lock: percent(largest(s.locks)),
		link: 100 * float64(largest(s.links)) / float64(max(sent, 1)),
	}
}

func largest[K comparable, V ~int64](m map[K]V) (most V) {
	for _, v := range m {
		most = max(most, v)
	}
	return most
}

// tracer follows the goroutines of a process that has so many cores.
type tracer struct {
	cores   int
	phases  map[resultfile.PhaseName]*spread
	current *spread
	now     trace.Time

	working  map[trace.GoID]bool
	runnable map[trace.GoID]bool
	locked   map[trace.GoID]string
}

func readSpread(path string, cores int) (_ map[resultfile.PhaseName]*spread, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	events, err := trace.NewReader(bufio.NewReader(f))
	if err != nil {
		return nil, err
	}
	t := tracer{
		cores: cores, phases: map[resultfile.PhaseName]*spread{},
		working: map[trace.GoID]bool{}, runnable: map[trace.GoID]bool{}, locked: map[trace.GoID]string{},
	}
	for {
		e, err := events.ReadEvent()
		if errors.Is(err, io.EOF) {
			return t.phases, nil
		} else if err != nil {
			return nil, err
		}
		t.advance(e.Time())
		switch {
		case e.Kind() == trace.EventLog:
			t.note(e.Log())
		case e.Kind() == trace.EventStateTransition && e.StateTransition().Resource.Kind == trace.ResourceGoroutine:
			t.move(e.StateTransition())
		}
	}
}

// advance shares the cores among the goroutines at work, since those in system calls may outnumber them.
func (t *tracer) advance(to trace.Time) {
	elapsed, s := to.Sub(t.now), t.current
	t.now = to
	if s == nil || len(t.working) == 0 {
		return
	}
	work := elapsed * time.Duration(min(len(t.working), t.cores))
	s.work += work
	if len(t.working)+len(t.runnable) == 1 {
		s.serial += work
	}
	for id := range t.working {
		s.goroutines[id] += work / time.Duration(len(t.working))
	}
	waitedFor := map[string]bool{}
	for _, lock := range t.locked {
		waitedFor[lock] = true
	}
	for lock := range waitedFor {
		s.locks[lock] += elapsed
	}
}

func (t *tracer) note(log trace.Log) {
	switch {
	case log.Category == "phase":
		t.current = &spread{
			goroutines: map[trace.GoID]time.Duration{}, locks: map[string]time.Duration{}, links: map[int]int64{},
		}
		t.phases[resultfile.PhaseName(log.Message)] = t.current
	case log.Category == "link" && t.current != nil:
		var link int
		var bytes int64
		if _, err := fmt.Sscan(log.Message, &link, &bytes); err == nil {
			t.current.links[link] = bytes
		}
	}
}

func (t *tracer) move(change trace.StateTransition) {
	id := change.Resource.Goroutine()
	from, to := change.Goroutine()
	if from == to { // the trace only repeats what is known
		return
	}
	delete(t.working, id)
	delete(t.runnable, id)
	delete(t.locked, id)
	switch {
	case to == trace.GoRunning, to == trace.GoSyscall && from == trace.GoRunning && !awaitsSignals(change.Stack):
		t.working[id] = true
	case to == trace.GoRunnable:
		t.runnable[id] = true
	case to == trace.GoWaiting:
		if lock := lockOf(change.Stack); lock != "" {
			t.locked[id] = lock
		}
	}
}

// awaitsSignals knows the one system call that is no work, and lasts as long as the process.
func awaitsSignals(stack trace.Stack) bool {
	for frame := range stack.Frames() {
		if strings.HasPrefix(frame.Func, "os/signal.") {
			return true
		}
	}
	return false
}

// lockOf returns the function that waits for a mutex, if that is what the stack does.
func lockOf(stack trace.Stack) string {
	isMutex := false
	for frame := range stack.Frames() {
		switch inSync := strings.HasPrefix(strings.TrimPrefix(frame.Func, "internal/"), "sync."); {
		case inSync:
			isMutex = isMutex || strings.Contains(frame.Func, "Mutex")
		case isMutex:
			return frame.Func
		default:
			return ""
		}
	}
	return ""
}
