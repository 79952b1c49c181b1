package sched_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/engine/sched"
)

// host is what outlasts a worker's lives.
type host struct {
	id      sched.WorkerID
	files   map[sched.TaskID]bool
	slow    time.Duration // the most that a task takes
	current *life
	// address is where it was last admitted, and hasID says that it has kept its id with its files.
	address sched.Identity
	hasID   bool
}

// life is a worker's process, for as long as it has its runs.
type life struct {
	*world
	*host
	line     *line // the latest
	identity sched.Identity
	id       sched.WorkerID
	slots    []int
	stranger bool // to a job on local storage

	begun, dead  bool
	stalledUntil time.Duration
	deferred     []func() // by a stall
	held         map[sched.AttemptID]*held
	intactRuns   map[sched.AttemptID]bool

	known   []run // the holders, as it has heard of them
	copies  map[int]runCopy
	merging bool // it begins no more copies
}

// held is an attempt that runs, or whose result a life has.
type held struct {
	task sched.TaskID
	done bool
}

// line is one connection of a life to a master.
type line struct {
	*life
	to        *master
	number    sched.SessionID
	cutOff    bool
	lastOrder time.Duration
}

// run is where reducers look for a map task's result.
type run struct {
	holder  *life
	attempt sched.AttemptID
}

// runCopy is what a worker has fetched of a run before its merges.
type runCopy struct {
	run
	intact bool
}

func (w *world) addHost() *host {
	h := &host{id: sched.WorkerID(len(w.hosts)), files: map[sched.TaskID]bool{}, slow: 3 * time.Second}
	h.address = sched.Identity{IP: netip.IPv6Loopback(), Dir: fmt.Sprintf("%05d", h.id)}
	if w.IntN(10) == 0 {
		h.slow *= 10
	}
	w.hosts = append(w.hosts, h)
	return h
}

// boot starts a life. One that has its id may have another address.
func (w *world) boot(h *host) {
	l := &life{
		world: w, host: h, identity: h.address, stranger: !w.shared && int(h.id) >= w.workers,
		held: map[sched.AttemptID]*held{}, intactRuns: map[sched.AttemptID]bool{}, copies: map[int]runCopy{},
	}
	for range w.stages {
		l.slots = append(l.slots, 1+w.IntN(3))
	}
	if h.hasID && w.IntN(3) == 0 {
		w.seen["new address"]++
		l.identity.Dir += " moved"
	}
	h.current = l
	l.connect()
}

// connect dials until a master answers.
func (l *life) connect() {
	m := l.master
	if !m.isAwake() {
		l.at(l.downUntil+l.within(tickEvery), func() { l.act(l.connect) })
		return
	}
	l.line = &line{life: l, to: m, number: sched.SessionID(len(m.lines) + 1)}
	m.lines = append(m.lines, l.line)
	a := sched.Applicant{Session: l.line.number, Identity: l.identity}
	if l.begun {
		a.Was = []sched.WorkerID{l.id}
	} else if l.hasID {
		a.Was = []sched.WorkerID{l.host.id}
	}
	m.event(func() { m.roster.Apply(a) })
}

func (l *life) begin() { l.begun, l.hasID = true, !l.shared }

// strike brings a fault on a random worker.
func (w *world) strike() {
	l := w.hosts[w.IntN(len(w.hosts))].current
	switch fault := w.IntN(5); {
	case l == nil || l.line == nil || l.stranger || l.dead || l.stalledUntil > w.now:
	case fault < 3:
		l.crash()
	case fault == 3 || !w.referee.begun:
		l.stall(1 + w.within(3*workerTimeout))
	default:
		if !w.shared {
			w.seen["stranger"]++
		}
		w.boot(w.addHost())
	}
}

// crash kills the worker, which may be back before the master has noticed.
func (l *life) crash() {
	l.seen["crash"]++
	l.dead = true
	l.line.hangUp(0)
	if l.shared && l.referee.begun && l.host != l.hosts[0] && l.IntN(2) == 0 {
		return
	}
	l.at(l.now+l.within(2*workerTimeout), func() {
		if !l.shared && l.IntN(2) == 0 {
			l.seen["wipe"]++
			clear(l.files)
			l.hasID = false
		}
		l.boot(l.host)
	})
}

func (l *life) stall(d time.Duration) {
	l.seen["stall"]++
	l.stalledUntil = l.now + d
	l.at(l.stalledUntil, func() {
		for _, do := range l.deferred {
			l.act(do)
		}
		l.deferred = nil
	})
	if d > workerTimeout {
		l.line.hangUp(d)
	}
}

// hangUp breaks the connection. The life goes on alone until it finds out, and then makes another, unless it has not
// begun and so has nothing to keep.
func (c *line) hangUp(foundOutIn time.Duration) {
	if c.cutOff {
		return
	}
	c.cutOff = true
	c.at(c.now+c.within(workerTimeout), func() {
		c.to.event(func() { c.to.roster.Leave(c.number, errors.New("its connection closed")) })
	})
	c.at(c.now+foundOutIn+1, func() {
		c.act(func() {
			if c.begun {
				c.connect()
			} else if !c.stranger {
				c.dead = true
				c.boot(c.host)
			}
		})
	})
}

// act does something as soon as the life is able to.
func (l *life) act(do func()) {
	if l.now < l.stalledUntil {
		l.deferred = append(l.deferred, do)
	} else if !l.dead {
		do()
	}
}

func (l *life) latency() time.Duration { return l.within(200 * time.Millisecond) }

// delivers reports whether a message gets through. After one that does not, none does.
func (c *line) delivers() bool {
	if !c.dead && c.unlucky(50) {
		c.seen["lost message"]++
		c.hangUp(c.within(2 * workerTimeout))
	}
	return !c.cutOff
}

// order sends the life an order. Orders keep their sequence, and none comes after the next connection is made.
func (c *line) order(follow func()) {
	if c.delivers() {
		c.lastOrder = max(c.lastOrder, c.now+c.latency())
		c.at(c.lastOrder, func() {
			c.act(func() {
				if c.line == c {
					follow()
				}
			})
		})
	}
}

// report sends the master news, which may overtake other news, and may come again much later.
func (l *life) report(tell func(*master)) {
	c := l.line
	if !c.delivers() {
		return
	}
	hear := func() { c.to.event(func() { tell(c.to) }) }
	l.at(l.now+l.latency(), hear)
	if l.IntN(8) == 0 {
		l.seen["duplicate"]++
		l.at(l.now+l.within(2*workerTimeout), hear)
	}
}

func (l *life) fail(attempt sched.AttemptID, f sched.Failure) {
	l.cancel(attempt)
	l.report(func(m *master) {
		l.referee.retire(attempt)
		m.scheduler.Fail(attempt, f)
	})
}

// hasMishap reports whether something goes wrong that counts against a task.
func (l *life) hasMishap() bool {
	if l.failuresLeft == 0 || !l.unlucky(15) {
		return false
	}
	l.failuresLeft--
	return true
}

func (c *line) check(round int, reached map[*line]bool) {
	c.report(func(m *master) {
		reached[c] = true
		m.roster.Checked(c.number, round, nil)
	})
}

func (c *line) inspect(version sched.Version) {
	c.report(func(m *master) {
		if m.sessions[c.id] == c {
			c.referee.inspected[c.id] = true
		}
		m.scheduler.Inspected(c.id, version, nil)
	})
}

// learn takes the holders of the runs, and copies some of the new runs while it has nothing to merge.
func (l *life) learn(holders []run) {
	for i := 0; i < len(holders) && !l.shared && !l.merging && l.workers <= maxCopyingWorkers; i++ {
		r := holders[i]
		isNew := r.holder != nil && r.holder != l && (l.known == nil || l.known[i] != r)
		if isNew && l.IntN(4) > 0 {
			l.at(l.now+l.within(time.Second), func() { l.act(func() { l.copyRun(i, r) }) })
		}
	}
	l.known = holders
}

// copyRun tells nobody of a failure, which is left for a merge to meet.
func (l *life) copyRun(task int, r run) {
	switch {
	case l.merging:
	case !r.holder.answers():
		l.seen["copy cut short"]++
	default:
		l.copies[task] = runCopy{r, r.holder.intactRuns[r.attempt]}
		if l.referee.current == mapping {
			l.seen["copy during the sort"]++
		}
	}
}

func (l *life) answers() bool { return l != nil && !l.dead && l.stalledUntil <= l.now }

// start runs an attempt. A merge has fetched all that it needs some time before it ends.
func (l *life) start(o sched.Order) {
	maps.DeleteFunc(l.held, func(_ sched.AttemptID, h *held) bool {
		return h.task.Stage == sampling && h.done && o.Task.Stage > sampling
	})
	l.held[o.Attempt] = &held{task: o.Task}
	takes := 1 + l.within(l.slow)
	if o.Task.Stage == reducing {
		l.merging = true
		l.at(l.now+l.within(takes), func() { l.act(func() { l.fetch(o.Attempt) }) })
	}
	l.at(l.now+takes, func() { l.act(func() { l.finish(o) }) })
}

func (l *life) cancel(attempt sched.AttemptID) {
	delete(l.held, attempt)
	delete(l.intactRuns, attempt)
}

func (l *life) finish(o sched.Order) {
	if l.held[o.Attempt] == nil {
		return
	}
	if l.hasMishap() {
		l.fail(o.Attempt, failure(sched.BlameTask, 0))
		return
	}
	if o.Task.Stage == mapping {
		l.intactRuns[o.Attempt] = !l.hasMishap()
		if !l.intactRuns[o.Attempt] {
			l.referee.damaged[o.Attempt] = true
			l.seen["damaged run"]++
		}
	}
	l.held[o.Attempt].done, l.referee.finished[o.Task] = true, true
	l.report(func(m *master) { m.scheduler.Finish(o.Attempt) })
}

// fetch reads the runs, or a stretch of them in a large job. A copy needs no word from its holder.
func (l *life) fetch(attempt sched.AttemptID) {
	from := l.IntN(len(l.known) + 1)
	for step := 0; step < min(len(l.known), 20) && l.held[attempt] != nil; step++ {
		i := (from + step) % len(l.known)
		switch c, copied := l.copies[i]; {
		case copied && !c.intact:
			l.seen["damaged copy"]++
			clear(l.copies)
			l.fail(attempt, failure(sched.BlameTask, 0))
		case copied && c.holder.dead:
			l.seen["merge from a copy of a lost run"]++
		case copied:
		case !l.known[i].holder.answers():
			l.fail(attempt, failure(sched.BlamePeer, 0))
		case !l.known[i].holder.intactRuns[l.known[i].attempt]:
			l.fail(attempt, failure(sched.BlameInput, i))
		}
	}
}

func (l *life) commit(o sched.Order) {
	if l.held[o.Attempt] == nil {
		return
	}
	if l.hasMishap() {
		l.fail(o.Attempt, failure(sched.BlameTask, 0))
		return
	}
	if l.master.sessions[l.id] != l.line {
		l.seen["fenced commit"]++
	}
	delete(l.held, o.Attempt)
	files := l.files
	if l.shared {
		files = l.sharedFiles
	}
	files[o.Task], l.referee.renamed[o.Attempt] = true, true
	l.report(func(m *master) { m.scheduler.Commit(o.Attempt) })
}
