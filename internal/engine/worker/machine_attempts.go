package worker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// attemptState is an attempt that is running, or that has left a result which a new master must be told of.
type attemptState struct {
	task              sched.TaskID
	keep              sched.Keep
	started, finished time.Duration
	done              *protocol.Done // nil until it has its result
	running           bool           // which it also is while it waits for its grant
	granted           bool
	cancelled         bool
}

// computed reports that an attempt has its result. One with a file to commit now waits for its grant.
func (m *machine) computed(done *protocol.Done) {
	a := m.attempts[done.Attempt]
	a.done = done
	a.finished = m.now
	if a.keep == sched.OnDisk && !a.cancelled {
		m.tell(protocol.Report{Done: done})
	}
}

// attemptEnded reports the last word of an attempt, which is a Done, a Committed, a Proved or a Failed.
func (m *machine) attemptEnded(id sched.AttemptID, last protocol.Report) {
	a := m.attempts[id]
	a.running = false
	// A new master learns of a committed file from the listing of the output.
	if a.cancelled || last.Done == nil {
		delete(m.attempts, id)
	}
	switch {
	case a.cancelled:
		m.order(order{kind: dropRuns, attempt: id})
		m.tellCommits()
	case last.Committed != nil && m.link == attached && m.isComputing():
		m.commits = append(m.commits, commitNews{*last.Committed, m.now})
	default:
		m.tell(last)
	}
}

// commitNews is a commit that the master has yet to hear of. The master has refilled that attempt's slot already, and
// cannot end the stage while another attempt computes. So the news waits for the next report or heartbeat, and saves
// both ends a wake-up.
type commitNews struct {
	protocol.Committed
	at time.Duration
}

func (m *machine) tellCommits() {
	for _, news := range m.commits {
		news.SinceCommit = (m.now - news.at).Seconds()
		m.order(order{kind: send, report: protocol.Report{Committed: &news.Committed}})
	}
	m.commits = nil
}

// isComputing reports whether an attempt is on its way to a result.
func (m *machine) isComputing() bool {
	for _, a := range m.attempts {
		if a.running && a.done == nil && !a.cancelled {
			return true
		}
	}
	return false
}

func (m *machine) enterStage(stage *protocol.StageEntry) {
	m.stage = stage
	m.order(order{kind: enterStage, stage: stage})
	// The master has made this stage from the results that were sent to it, so it will not ask for them again.
	maps.DeleteFunc(m.attempts, func(_ sched.AttemptID, a *attemptState) bool {
		return a.keep == sched.AtMaster && a.task.Stage < stage.Index && !a.running
	})
}

func (m *machine) start(s *protocol.Start) {
	if m.phase < begun || m.stage == nil || s.Index < 0 || s.Slots < 1 || m.attempts[s.Attempt] != nil {
		m.quit(departure{err: errors.New("the master sent a task out of turn"), fatal: true})
		return
	}
	m.attempts[s.Attempt] = &attemptState{
		task: sched.TaskID{Stage: m.stage.Index, Index: s.Index}, keep: m.stage.Keep, started: m.now, running: true,
	}
	m.order(order{kind: start, from: protocol.Order{Start: s}, stage: m.stage})
}

// grant passes on the first grant of an attempt. A new master may send it again.
func (m *machine) grant(g *protocol.Grant) {
	if a := m.attempts[g.Attempt]; a != nil && a.running && !a.granted {
		a.granted = true
		m.order(order{kind: commit, from: protocol.Order{Grant: g}})
	}
}

// cancel stops an attempt, or drops its runs if it has ended.
func (m *machine) cancel(id sched.AttemptID) {
	switch a := m.attempts[id]; {
	case a == nil || !a.running:
		delete(m.attempts, id)
		m.order(order{kind: dropRuns, attempt: id})
	case !a.cancelled:
		a.cancelled = true
		m.order(order{kind: stop, attempt: id})
	}
}

func (m *machine) cancelAll() {
	for _, id := range slices.Sorted(maps.Keys(m.attempts)) {
		if m.attempts[id].running {
			m.cancel(id)
		}
	}
}

// holding returns what the incarnation has done so far, but for its statuses, or nil if it has not begun.
func (m *machine) holding() *protocol.Holding {
	if m.phase < begun {
		return nil
	}
	h := &protocol.Holding{Self: m.self, Stage: protocol.NoStage}
	if m.stage != nil {
		h.Stage = m.stage.Index
	}
	for _, id := range slices.Sorted(maps.Keys(m.attempts)) {
		a := m.attempts[id]
		held := protocol.Held{Attempt: id, Task: a.task, Done: a.done, SinceStart: (m.now - a.started).Seconds()}
		if a.done != nil {
			held.SinceDone = (m.now - a.finished).Seconds()
		}
		if !a.cancelled {
			h.Attempts = append(h.Attempts, held)
		}
	}
	return h
}
