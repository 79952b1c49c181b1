package sched_test

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/sched"
)

// host is what outlasts a worker's lives.
type host struct {
	id      sched.WorkerID
	files   map[sched.TaskID]bool
	slow    time.Duration // the most that a task takes
	current *life
}

// life is one connection of a worker to the master.
type life struct {
	*world
	*host
	number   sched.LifeID
	id       sched.WorkerID
	slots    []int
	stranger bool // to a job on local storage

	dead, cutOff bool
	stalledUntil time.Duration
	deferred     []func() // by a stall
	lastOrder    time.Duration
	running      map[sched.AttemptID]bool
	intactRuns   map[sched.AttemptID]bool

	known   []run // the holders, as it has heard of them
	copies  map[int]runCopy
	merging bool // it begins no more copies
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
	if w.IntN(10) == 0 {
		h.slow *= 10
	}
	w.hosts = append(w.hosts, h)
	return h
}

// boot starts a life.
func (w *world) boot(h *host) {
	l := &life{
		world: w, host: h, number: sched.LifeID(len(w.lives) + 1), stranger: !w.shared && int(h.id) >= w.workers,
		running: map[sched.AttemptID]bool{}, intactRuns: map[sched.AttemptID]bool{}, copies: map[int]runCopy{},
	}
	for range w.stages {
		l.slots = append(l.slots, 1+w.IntN(3))
	}
	h.current, w.lives = l, append(w.lives, l)
	identity := sched.Identity{IP: netip.IPv6Loopback(), Dir: fmt.Sprintf("%05d", h.id)}
	w.event(func() { w.roster.Apply(sched.Applicant{Life: l.number, Identity: identity}) })
}

// strike brings a fault on a random worker.
func (w *world) strike() {
	l := w.hosts[w.IntN(len(w.hosts))].current
	switch fault := w.IntN(5); {
	case l == nil || l.stranger || l.dead || l.cutOff || l.stalledUntil > w.now:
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
	l.at(l.now+l.within(workerTimeout), func() { l.lose(l) })
	if l.shared && l.referee.begun && l.host != l.hosts[0] && l.IntN(2) == 0 {
		return
	}
	l.at(l.now+l.within(2*workerTimeout), func() {
		if !l.shared && l.IntN(2) == 0 {
			l.seen["wipe"]++
			clear(l.files)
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
		l.disconnect(d)
	}
}

// disconnect breaks the connection. The life goes on alone until it finds out, and then rejoins.
func (l *life) disconnect(foundOutIn time.Duration) {
	if l.cutOff {
		return
	}
	l.cutOff = true
	l.at(l.now+l.within(workerTimeout), func() { l.lose(l) })
	l.at(l.now+foundOutIn+1, func() {
		l.dead = true
		l.boot(l.host)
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
func (l *life) delivers() bool {
	if !l.dead && l.unlucky(50) {
		l.seen["lost message"]++
		l.disconnect(l.within(2 * workerTimeout))
	}
	return !l.cutOff
}

// order sends the life an order. Orders keep their sequence.
func (l *life) order(follow func()) {
	if l.delivers() {
		l.lastOrder = max(l.lastOrder, l.now+l.latency())
		l.at(l.lastOrder, func() { l.act(follow) })
	}
}

// report sends the master news, which may overtake other news, and may come again much later.
func (l *life) report(tell func()) {
	if !l.delivers() {
		return
	}
	l.at(l.now+l.latency(), func() { l.event(tell) })
	if l.IntN(8) == 0 {
		l.seen["duplicate"]++
		l.at(l.now+l.within(2*workerTimeout), func() { l.event(tell) })
	}
}

func (l *life) fail(attempt sched.AttemptID, f sched.Failure) {
	l.cancel(attempt)
	l.report(func() {
		l.referee.retire(attempt)
		l.scheduler.Fail(attempt, f)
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

func (l *life) check(round int, reached map[*life]bool) {
	l.report(func() {
		reached[l] = true
		l.roster.Checked(l.number, round, nil)
	})
}

func (l *life) inspect(version sched.Version) {
	l.report(func() {
		if l.sessions[l.id] == l {
			l.referee.inspected[l.id] = true
		}
		l.scheduler.Inspected(l.id, version, nil)
	})
}

// learn takes the holders of the runs, and copies some of the new runs while it has nothing to merge.
func (l *life) learn(holders []run) {
	for i, r := range holders {
		isNew := r.holder != nil && r.holder != l && (l.known == nil || l.known[i] != r)
		if isNew && !l.shared && !l.merging && l.workers <= maxCopyingWorkers && l.IntN(4) > 0 {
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
	l.running[o.Attempt] = true
	takes := 1 + l.within(l.slow)
	if o.Task.Stage == reducing {
		l.merging = true
		l.at(l.now+l.within(takes), func() { l.act(func() { l.fetch(o.Attempt) }) })
	}
	l.at(l.now+takes, func() { l.act(func() { l.finish(o) }) })
}

func (l *life) cancel(attempt sched.AttemptID) {
	delete(l.running, attempt)
	delete(l.intactRuns, attempt)
}

func (l *life) finish(o sched.Order) {
	if !l.running[o.Attempt] {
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
	l.report(func() { l.scheduler.Finish(o.Attempt) })
}

// fetch reads the runs, or a stretch of them in a large job. A copy needs no word from its holder.
func (l *life) fetch(attempt sched.AttemptID) {
	from := l.IntN(len(l.known) + 1)
	for step := 0; step < min(len(l.known), 20) && l.running[attempt]; step++ {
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
	if l.hasMishap() {
		l.fail(o.Attempt, failure(sched.BlameTask, 0))
		return
	}
	if l.sessions[l.id] != l {
		l.seen["fenced commit"]++
	}
	l.files[o.Task], l.referee.renamed[o.Attempt] = true, true
	l.report(func() { l.scheduler.Commit(o.Attempt) })
}
