package sched_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/dsort/dsort/internal/engine/sched"
)

const workerTimeout = 10 * time.Second

var limits = sched.Limits{Absence: 10 * time.Minute, Unreachable: 30 * time.Second, Straggle: 2 * time.Second}

// TestScripts runs the stories in testdata; -rewrite regenerates their expected orders.
//
//	job                      a stage per line: NAME at-master|with-worker|on-disk PIN..., where * is anyone
//	join WORKER [TASK...]    a new incarnation with one slot, which still has those committed tasks
//	lose WORKER
//	resume WORKERS           as the second master
//	restore TASK...
//	adopt WORKER ATTEMPT TASK [done]
//	inspections ROUNDS
//	begin
//	finish ATTEMPT...
//	commit ATTEMPT...
//	fail ATTEMPT task|job|peer|input|disk [INDEX]
//	silent WORKER DURATION   a peer has had no byte from that worker for so long
//	excuse WORKER
//	inspected WORKER... [missing]   answer the latest inspection
//	wait DURATION            let time pass, then tick
//
// The stories of a roster have the commands of rosterStory instead.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		if strings.HasPrefix(filepath.Base(path), "roster_") {
			datadriven.RunTest(t, path, new(rosterStory).step)
		} else {
			datadriven.RunTest(t, path, new(story).step)
		}
	})
}

type story struct {
	*sched.Scheduler
	stageNames []string
	now        time.Duration
	inspection sched.Version
	said       strings.Builder
}

func (s *story) step(t *testing.T, d *datadriven.TestData) string {
	var args []string
	for _, arg := range d.CmdArgs {
		args = append(args, arg.Key)
	}
	s.said.Reset()
	switch d.Cmd {
	case "job":
		*s = story{}
		s.plan(t, d.Input)
	case "join":
		slots := slices.Repeat([]int{1}, len(s.stageNames))
		kept := func(id sched.TaskID) bool { return slices.Contains(args[1:], s.name(id)) }
		s.Join(sched.WorkerID(number(t, args[0])), slots, kept)
	case "lose":
		s.Lose(sched.WorkerID(number(t, args[0])))
	case "resume":
		s.Resume(2, number(t, args[0]))
	case "restore":
		for _, arg := range args {
			s.Restore(s.task(t, arg), sched.Holder{})
		}
	case "adopt":
		attempt := sched.AttemptID(number(t, args[1]))
		if s.Adopt(sched.WorkerID(number(t, args[0])), attempt, s.task(t, args[2])) && len(args) > 3 {
			s.Finish(attempt)
		}
	case "inspections":
		s.SetInspections(number(t, args[0]))
	case "begin":
		s.Begin()
	case "finish", "commit":
		event := map[string]func(sched.AttemptID){"finish": s.Finish, "commit": s.Commit}[d.Cmd]
		for _, arg := range args {
			event(sched.AttemptID(number(t, arg)))
			s.sayOrders()
		}
	case "fail":
		blame := oneOf[sched.Blame](t, args[1], "task", "job", "peer", "input", "disk")
		failure := sched.Failure{Blame: blame, Err: errors.New("bad " + args[1])}
		if len(args) > 2 {
			failure.Input = number(t, args[2])
		}
		s.Fail(sched.AttemptID(number(t, args[0])), failure)
	case "silent":
		s.SilentPeer(sched.WorkerID(number(t, args[0])), duration(t, args[1]), errors.New("silent peer"))
	case "excuse":
		s.Excuse(sched.WorkerID(number(t, args[0])))
	case "inspected":
		var err error
		if args[len(args)-1] == "missing" {
			args, err = args[:len(args)-1], errors.New("a file is missing")
		}
		for _, arg := range args {
			s.Inspected(sched.WorkerID(number(t, arg)), s.inspection, err)
		}
	case "wait":
		s.now += duration(t, args[0])
		s.Advance(s.now)
		s.Tick()
	default:
		d.Fatalf(t, "unknown command %s", d.Cmd)
	}
	s.sayOrders()
	return s.said.String()
}

func (s *story) plan(t *testing.T, text string) {
	var stages []sched.TaskSet
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		stage := sched.TaskSet{Keep: oneOf[sched.Keep](t, words[1], "at-master", "with-worker", "on-disk")}
		for _, word := range words[2:] {
			pin := sched.Anyone
			if word != "*" {
				pin = sched.WorkerID(number(t, word))
			}
			stage.Pins = append(stage.Pins, pin)
		}
		stages, s.stageNames = append(stages, stage), append(s.stageNames, words[0])
	}
	s.Scheduler = sched.New(stages, limits)
}

func (s *story) name(id sched.TaskID) string { return s.stageNames[id.Stage] + strconv.Itoa(id.Index) }

func (s *story) task(t *testing.T, name string) sched.TaskID {
	stage := strings.TrimRight(name, "0123456789")
	return sched.TaskID{Stage: oneOf[int](t, stage, s.stageNames...), Index: number(t, name[len(stage):])}
}

func (s *story) sayOrders() {
	verbs := map[sched.OrderKind]string{
		sched.Start: "start", sched.Cancel: "cancel", sched.Grant: "grant", sched.Accept: "accept",
	}
	for _, o := range s.Orders() {
		switch {
		case o.Kind == sched.Enter:
			fmt.Fprintf(&s.said, "enter %s, version %d\n", s.stageNames[o.Task.Stage], o.Version)
		case o.Kind == sched.Inspect && o.Round > 0:
			s.inspection = o.Version
			fmt.Fprintf(&s.said, "inspect worker %d, round %d\n", o.Worker, o.Round)
		case o.Kind == sched.Inspect:
			s.inspection = o.Version
			fmt.Fprintf(&s.said, "inspect worker %d\n", o.Worker)
		case o.Kind == sched.End && o.Err == nil:
			fmt.Fprintln(&s.said, "end: success")
		case o.Kind == sched.End:
			fmt.Fprintln(&s.said, "end:", o.Err)
		case o.Retry:
			fmt.Fprintf(&s.said, "retry %s #%d on worker %d\n", s.name(o.Task), o.Attempt, o.Worker)
		default:
			fmt.Fprintf(&s.said, "%s %s #%d on worker %d\n", verbs[o.Kind], s.name(o.Task), o.Attempt, o.Worker)
		}
	}
}

func number(t *testing.T, word string) int {
	t.Helper()
	n, err := strconv.Atoi(word)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func duration(t *testing.T, word string) time.Duration {
	t.Helper()
	d, err := time.ParseDuration(word)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// oneOf returns the constant whose name is word, given all names in order.
func oneOf[T ~int](t *testing.T, word string, names ...string) T {
	t.Helper()
	i := slices.Index(names, word)
	if i < 0 {
		t.Fatalf("%q is none of %q", word, names)
	}
	return T(i)
}
