package sched_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/dsort/dsort/internal/engine/sched"
)

// rosterStory follows a script for a Roster. Sessions are numbered by the script.
//
//	roster WORKERS [shared]                  with room for one more on shared storage
//	resume IP...                             of workers that were present, with the directory out
//	apply SESSION IP DIR [unfit|obstacle]       it arrived at 192.0.2.1; each was=WORKER is an id that it has found
//	quit SESSION IP DIR [fatal]
//	leave SESSION
//	checked SESSION ROUND [failed]
//	wait DURATION                            let time pass, then tick
type rosterStory struct {
	*sched.Roster
	now time.Duration
}

func (s *rosterStory) step(t *testing.T, d *datadriven.TestData) string {
	var args []string
	var was []sched.WorkerID
	for _, arg := range d.CmdArgs {
		args = append(args, arg.Key)
		if arg.Key == "was" {
			was = append(was, sched.WorkerID(number(t, arg.Vals[0])))
		}
	}
	problem := func(word string) error {
		if slices.Contains(args, word) {
			return errors.New(word)
		}
		return nil
	}
	session := func() sched.SessionID { return sched.SessionID(number(t, args[0])) }
	identity := func() sched.Identity { return sched.Identity{IP: netip.MustParseAddr(args[1]), Dir: args[2]} }
	switch d.Cmd {
	case "roster":
		workers := number(t, args[0])
		*s = rosterStory{Roster: sched.NewRoster(sched.Rules{
			Workers: workers, MaxWorkers: workers + 1, Shared: slices.Contains(args, "shared"),
			Timeout: limits.Absence,
		})}
	case "resume":
		var members []sched.Member
		for _, ip := range args {
			members = append(members,
				sched.Member{Identity: sched.Identity{IP: netip.MustParseAddr(ip), Dir: "out"}, Present: true})
		}
		s.Resume(members, 2*workerTimeout)
	case "apply":
		s.Apply(sched.Applicant{
			Session: session(), Identity: identity(), Was: was, Via: netip.MustParseAddr("192.0.2.1"),
			Unfit: problem("unfit"), Obstacle: problem("obstacle"),
		})
	case "quit":
		s.Quit(session(), identity(), errors.New("it quit"), slices.Contains(args, "fatal"))
	case "leave":
		s.Leave(session(), errors.New("it left"))
	case "checked":
		s.Checked(session(), number(t, args[1]), problem("failed"))
	case "wait":
		pause, err := time.ParseDuration(args[0])
		if err != nil {
			d.Fatalf(t, "%v", err)
		}
		s.now += pause
		s.Tick(s.now)
	default:
		d.Fatalf(t, "unknown command %s", d.Cmd)
	}
	var said strings.Builder
	for _, c := range s.Changes() {
		fmt.Fprintln(&said, describe(c))
	}
	return said.String()
}

func describe(c sched.Change) string {
	var who []string
	for _, a := range c.Applicants {
		who = append(who, fmt.Sprintf("%s:%s", a.IP, a.Dir))
	}
	return map[sched.ChangeKind]string{
		sched.Awaiting:  fmt.Sprint("awaiting more than ", who),
		sched.Gathered:  fmt.Sprint("gathered ", who),
		sched.Admitted:  fmt.Sprintf("admit session %d as worker %d", c.Session, c.Worker),
		sched.Dismissed: fmt.Sprintf("dismiss session %d: %v", c.Session, c.Err),
		sched.Lost:      fmt.Sprintf("lose worker %d", c.Worker),
		sched.Checking:  fmt.Sprint("check round ", c.Round),
		sched.Begun:     "begin",
		sched.Resumed:   "go on",
		sched.Aborted:   fmt.Sprint("abort: ", c.Err),
	}[c.Kind]
}
