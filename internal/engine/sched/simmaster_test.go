package sched_test

import (
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
)

// master is the shell around one roster and one scheduler.
type master struct {
	*world
	epoch     sched.Epoch
	started   time.Duration
	roster    *sched.Roster
	scheduler *sched.Scheduler

	lines    []*line // by SessionID, less one
	sessions map[sched.WorkerID]*line
	// reached has the lines whose workers have reached their peers since the last change.
	reached  map[*line]bool
	holders  []run // of the map tasks, as last announced
	newRuns  bool  // have been accepted since
	resuming bool

	dead         bool
	stoppedUntil time.Duration
}

// event tells the roster or the scheduler something, and does what they ask for.
func (m *master) event(tell func()) {
	switch {
	case m.dead:
		return
	case m.now < m.stoppedUntil:
		m.at(m.stoppedUntil, func() { m.event(tell) })
		return
	case m != m.master:
		m.seen["master fenced"]++
		m.dead = true
		return
	}
	m.scheduler.Advance(m.now - m.started)
	tell()
	for _, c := range m.roster.Changes() {
		m.follow(c)
	}
	m.carryOut()
}

func (m *master) tick() {
	m.event(func() {
		m.roster.Tick(m.now - m.started)
		if !m.resuming {
			m.scheduler.Tick()
		}
		m.at(m.now+tickEvery, m.tick)
	})
	if m.isAwake() && m.newRuns && !m.shared && m.workers <= maxCopyingWorkers {
		m.announceHolders()
	}
}

func (m *master) isAwake() bool { return !m.dead && m.now >= m.stoppedUntil }

func (m *master) carryOut() {
	for _, o := range m.scheduler.Orders() {
		m.referee.judge(o)
		switch c := m.sessions[o.Worker]; {
		case m.referee.err != nil:
			return
		case o.Kind == sched.Enter:
			m.enter(o.Task.Stage)
		case o.Kind == sched.Accept && o.Task.Stage == mapping:
			m.newRuns = true
		case o.Kind == sched.Accept && o.Task.Stage != reducing:
			m.journal.add(record{result: &o})
		case o.Kind == sched.Start:
			m.noteStart(o)
			c.order(func() { c.start(o) })
		case o.Kind == sched.Cancel:
			c.order(func() { c.cancel(o.Attempt) })
		case o.Kind == sched.Grant:
			m.grant(c, o)
		case o.Kind == sched.Inspect:
			c.order(func() { c.inspect(o.Version) })
		}
	}
}

func (m *master) enter(stage int) {
	if stage > sampling && !m.journal.hasSplitters {
		m.journal.hasSplitters = true
		m.journal.sync()
	}
	if stage == reducing {
		m.announceHolders()
	}
}

func (m *master) noteStart(o sched.Order) {
	isBackup := m.referee.attemptsAt[o.Task] > 1
	if isBackup {
		m.seen["backup"]++
	}
	if o.Task.Stage == mapping && o.Retry && m.referee.isMerging(o.Worker) {
		m.seen["sort beside a merge"]++
	}
	if m.sparesWorkers && !isBackup && m.referee.finished[o.Task] {
		m.referee.failf("%+v starts a task again, though a worker has finished it", o)
	}
}

// grant waits for the journal's sync.
func (m *master) grant(c *line, o sched.Order) {
	if m.referee.current == mapping {
		m.seen["merge that outlived a loss"]++
	}
	m.journal.add(record{result: &o})
	give := func() { c.order(func() { c.commit(o) }) }
	if m.bug == grantsUnsynced {
		give()
		return
	}
	m.at(m.now+m.within(50*time.Millisecond), func() {
		m.event(func() {
			m.journal.sync()
			give()
		})
	})
}

// announceHolders tells every worker where the runs are. A run that is lost or not yet made has no holder.
func (m *master) announceHolders() {
	if m.resuming {
		return
	}
	holders := make([]run, len(m.stages[mapping].Pins))
	for i := range holders {
		id := sched.TaskID{Stage: mapping, Index: i}
		state, holder := m.scheduler.Task(id)
		if state != sched.Completed {
			holder = sched.Holder{}
		} else {
			holders[i] = run{m.sessions[holder.Worker].life, holder.Attempt}
		}
		// The referee has yet to hear that an adopted run is accepted.
		if _, adopted := m.referee.live[holder.Attempt]; holder != m.referee.results[id] && !adopted {
			m.referee.failf("reducers are sent to %v for %v, which %v has", holder, id, m.referee.results[id])
		}
	}
	m.holders, m.newRuns = holders, false
	for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
		m.tellHolders(m.sessions[id])
	}
}

func (m *master) tellHolders(c *line) {
	if holders := m.holders; holders != nil {
		c.order(func() { c.learn(holders) })
	}
}

// follow does what the roster asks for, and objects if that breaks its rules.
func (m *master) follow(change sched.Change) {
	var c *line
	if change.Session != 0 {
		c = m.lines[change.Session-1]
	}
	switch change.Kind {
	case sched.Admitted:
		m.admit(c, change.Worker)
	case sched.Lost:
		m.lose(change.Worker)
	case sched.Dismissed:
		if c.current == c.life && c.line == c && !c.stranger {
			m.referee.failf("the latest life of host %d is dismissed: %w", c.host.id, change.Err)
		} else if !c.stranger {
			m.seen["replaced life"]++
		}
	case sched.Checking:
		for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
			c, reached := m.sessions[id], m.reached
			c.order(func() { c.check(change.Round, reached) })
		}
	case sched.Begun:
		m.begin()
	case sched.Resumed:
		m.goOn()
	case sched.Aborted:
		m.referee.failf("the job is aborted: %w", change.Err)
	}
}

func (m *master) begin() {
	if len(m.reached) < len(m.sessions) || !m.shared && len(m.sessions) < m.workers {
		m.referee.failf("the job begins with %d workers, of which %d have checked", len(m.sessions), len(m.reached))
	}
	m.journal.hasPlan = true
	m.journal.sync()
	for _, id := range slices.Sorted(maps.Keys(m.sessions)) {
		c := m.sessions[id]
		c.order(c.begin)
	}
	m.referee.begun = true
	m.scheduler.Begin()
}

func (m *master) lose(id sched.WorkerID) {
	m.journal.add(record{worker: id, seat: &sched.Member{Identity: m.sessions[id].identity}})
	delete(m.sessions, id)
	m.referee.lose(id)
	m.scheduler.Lose(id)
	if m.referee.begun && m.workers <= maxCopyingWorkers {
		m.announceHolders()
	}
	if !m.journal.hasPlan {
		m.reached = map[*line]bool{}
		m.seen["loss during the checks"]++
	}
}

func (m *master) admit(c *line, id sched.WorkerID) {
	if c.stranger || m.sessions[id] != nil || !m.shared && id != c.host.id || c.begun && id != c.id {
		m.referee.failf("a life of host %d is admitted as worker %d", c.host.id, id)
	}
	c.id, m.sessions[id], m.reached = id, c, map[*line]bool{}
	m.journal.add(record{worker: id, seat: &sched.Member{Identity: c.identity, Present: true}})
	if c.address != c.identity || m.shared && !c.begun {
		m.journal.sync()
	}
	c.address = c.identity
	kept := func(task sched.TaskID) bool { return c.files[task] }
	m.requireGrants(c.files)
	m.seen["kept file"] += len(c.files)
	m.referee.join(id, c.slots, kept)
	m.scheduler.Join(id, c.slots, func(task sched.TaskID) bool {
		return kept(task) || m.bug == trustsFiles && m.journal.hasGrant(task)
	})
	m.adopt(c)
	if m.journal.hasPlan {
		c.order(c.begin)
	}
	if len(c.held) > 0 && m.referee.begun {
		m.announceHolders()
	}
	m.tellHolders(c)
}

func (m *master) adopt(c *line) {
	for _, attempt := range slices.Sorted(maps.Keys(c.held)) {
		held := c.held[attempt]
		m.referee.adopt(sched.Order{Worker: c.id, Attempt: attempt, Task: held.task})
		switch wanted := m.scheduler.Adopt(c.id, attempt, held.task); {
		case wanted && held.done:
			m.seen["adopted result"]++
			m.scheduler.Finish(attempt)
		case wanted:
			m.seen["adopted attempt"]++
		}
	}
}
