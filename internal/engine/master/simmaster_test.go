package master

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// simMaster stands in for the goroutines and the sockets around a real master, and shows the referee what that does.
type simMaster struct {
	*world
	real  *master
	lines []*line
	// reached has the lines whose workers have reached their peers since the last change.
	reached map[*line]bool

	dead         bool
	stoppedUntil time.Duration
}

func (m *simMaster) isAwake() bool { return !m.dead && m.now >= m.stoppedUntil }

// step is one turn of the master's loop.
func (m *simMaster) step(tell func()) {
	switch {
	case m.dead:
		return
	case m.now < m.stoppedUntil:
		m.at(m.stoppedUntil, func() { m.step(tell) })
		return
	case m != m.latest:
		m.seen["master fenced"]++
		m.dead = true
		return
	}
	m.real.advance()
	tell()
	m.carryOut()
	if m.real.err != nil {
		m.referee.failf("the job failed: %w", m.real.err)
	}
	m.deliver()
}

func (m *simMaster) tick() {
	m.step(func() {
		m.real.tick()
		m.at(m.now+tickEvery, m.tick)
	})
}

// carryOut is the master's own, with the referee looking on.
func (m *simMaster) carryOut() {
	for _, c := range m.real.roster.Changes() {
		m.judgeChange(c, func() {
			if err := m.real.follow(context.Background(), c); err != nil {
				m.real.finish(err)
			}
		})
	}
	if m.real.scheduler == nil || m.real.over {
		return
	}
	for _, o := range m.real.scheduler.Orders() {
		m.referee.judge(o)
		if m.referee.err != nil {
			return
		}
		m.note(o)
		if err := m.real.obey(context.Background(), o); err != nil {
			m.real.finish(err)
		}
		if o.Kind == sched.Enter && o.Task.Stage == reducing {
			m.requireRunsOnRecord()
		}
	}
}

// requireRunsOnRecord objects to merges that could finish the job with runs that the next master knows nothing of.
func (m *simMaster) requireRunsOnRecord() {
	recorded := map[int]bool{}
	for _, r := range m.journal.records[:m.journal.synced] {
		if r.Result != nil && r.Result.Task.Stage == mapping {
			recorded[r.Result.Task.Index] = true
		}
	}
	if len(recorded) < len(m.stages[mapping].Pins) {
		m.referee.failf("the merges start while only %d runs are on record", len(recorded))
	}
}

// deliver sends what the master has posted. It decodes a frame once, however many workers get it.
func (m *simMaster) deliver() {
	decoded := map[*byte]protocol.Order{}
	announced := false
	for _, c := range m.lines {
		for f := range posted(c.session) {
			o, known := decoded[&f[0]]
			if !known {
				var err error
				o, err = protocol.Decode[protocol.Order](bytes.NewReader(f))
				must(m.tb, err)
				decoded[&f[0]] = o
			}
			announced = announced || o.Runs != nil
			c.order(o)
		}
	}
	for index := 0; announced && index < len(m.stages[mapping].Pins); index++ {
		id := sched.TaskID{Stage: mapping, Index: index}
		if holder := m.real.runs.holders[index]; holder != m.referee.results[id] {
			m.referee.failf("reducers are sent to %v for %v, which %v has", holder, id, m.referee.results[id])
		}
	}
}

func (m *simMaster) note(o sched.Order) {
	if o.Kind == sched.Grant && m.referee.current == mapping {
		m.seen["merge that outlived a loss"]++
	}
	if o.Kind != sched.Start {
		return
	}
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

// judgeChange has the master follow a change of the roster, and objects if either breaks the rules.
func (m *simMaster) judgeChange(change sched.Change, follow func()) {
	var c *line
	if change.Session != 0 {
		c = m.lines[change.Session-1]
	}
	switch change.Kind {
	case sched.Admitted:
		m.judgeAdmission(c, change.Worker, follow)
		return
	case sched.Lost:
		m.referee.lose(change.Worker)
		if !m.real.roster.HasBegun() {
			clear(m.reached)
			m.seen["loss during the checks"]++
		}
	case sched.Dismissed:
		if c.current == c.process && c.line == c && !c.stranger {
			m.referee.failf("the latest incarnation of host %d is dismissed: %w", c.host.id, change.Err)
		} else if !c.stranger {
			m.seen["replaced incarnation"]++
		}
	case sched.Begun:
		if present := len(m.real.present()); len(m.reached) < present || !m.shared && present < m.workers {
			m.referee.failf("the job begins with %d workers, of which %d have checked", present, len(m.reached))
		}
		m.referee.begun = true
	case sched.Resumed:
		m.referee.begun = true
		m.requireGrants(m.sharedFiles)
	}
	follow()
	for index := 0; change.Kind == sched.Resumed && m.shared && index < len(m.stages[reducing].Pins); index++ {
		m.noteKept(index, m.sharedFiles[index])
	}
}

func (m *simMaster) judgeAdmission(c *line, id sched.WorkerID, admit func()) {
	if c.stranger || m.referee.slots[id] != nil || !m.shared && id != c.host.id || c.begun && id != c.id {
		m.referee.failf("an incarnation of host %d is admitted as worker %d", c.host.id, id)
	}
	admit()
	if m.real.over {
		return
	}
	c.address = c.identity
	clear(m.reached)
	m.requireGrants(c.files)
	m.referee.slots[id] = m.real.members[id].slots
	for _, task := range m.referee.filesOf[id] {
		file := c.files[task.Index]
		if m.noteKept(task.Index, file) {
			m.seen["kept file"]++
		} else if file != nil && file.writer == c.process {
			m.referee.failf("%v is to be done again, though its writer has watched its file", task)
		}
	}
	if c.session.ready.Holding == nil {
		return
	}
	for _, held := range c.session.ready.Holding.Attempts {
		m.referee.adopt(sched.Order{Worker: id, Attempt: held.Attempt, Task: held.Task})
		switch {
		case m.real.ledger.Running(held.Attempt) == nil:
		case held.Done != nil:
			m.seen["adopted result"]++
		default:
			m.seen["adopted attempt"]++
		}
	}
}

// noteKept reports whether the master counts a partition as done, and objects unless the right file is there.
func (m *simMaster) noteKept(index int, file *simFile) bool {
	id := sched.TaskID{Stage: reducing, Index: index}
	state, holder := m.real.scheduler.Task(id)
	if state != sched.Completed {
		return false
	}
	if file == nil || file.spoilt {
		m.referee.failf("%v counts as done, but has no result", id)
	}
	m.referee.restore(id, holder)
	return true
}

// requireGrants objects to a file that the master would take for another job's.
func (m *simMaster) requireGrants(files map[int]*simFile) {
	for index, file := range files {
		if !slices.Contains(m.real.grants.FilesAt(index), file.granted) {
			m.referee.failf("the file of partition %d is in no journal", index)
		}
	}
}

// hear gives the master a report, and tells the referee what that report ends.
func (m *simMaster) hear(c *line, r protocol.Report) {
	isPresent := c.session.member != nil
	prover := m.real.ledger.Running(r.Proved)
	m.real.handle(event{session: c.session, report: r})
	switch {
	case !isPresent:
	case r.Checked != nil:
		m.reached[c] = true
	case r.Inspected != nil:
		m.referee.inspected[c.id] = true
	case r.Failed != nil:
		m.referee.retire(r.Failed.Attempt)
	case prover == nil:
	case m.noteKept(prover.Task.Index, c.outputs()[prover.Task.Index]):
		m.seen["proved file"]++
	default:
		m.referee.retire(r.Proved)
	}
}
