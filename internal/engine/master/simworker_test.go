package master

import (
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/mem"
)

// host is what outlasts a worker's incarnations.
type host struct {
	id      sched.WorkerID
	files   map[int]*simFile
	slow    time.Duration // the most that a task takes
	current *process
	// address is where it was last admitted, and hasID says that it has kept its id with its files.
	address sched.Identity
	hasID   bool
}

// process is one incarnation of a worker.
type process struct {
	*world
	*host
	line     *line // the latest
	identity sched.Identity
	id       sched.WorkerID
	number   task.IncarnationID
	memory   int64
	stage    int
	stranger bool // to a job on local storage

	begun, dead  bool
	stalledUntil time.Duration
	deferred     []func() // by a stall
	held         map[sched.AttemptID]*held
	intactRuns   map[sched.AttemptID]bool

	// holders and peers are as it has heard of them.
	holders map[int]sched.Holder
	peers   []protocol.Peer
	copies  map[int]runCopy
	merging bool // it begins no more copies
}

// held is an attempt that runs, or whose result a process has.
type held struct {
	task sched.TaskID
	done *protocol.Done
}

// line is one connection of a process to a master.
type line struct {
	*process
	to        *simMaster
	session   *session
	cutOff    bool
	lastOrder time.Duration
}

// run is where reducers look for a map task's result.
type run struct {
	holder  *process
	attempt sched.AttemptID
}

// runCopy is what a worker has fetched of a run before its merges.
type runCopy struct {
	run
	intact bool
}

func (w *world) addHost() *host {
	h := &host{id: sched.WorkerID(len(w.hosts)), files: map[int]*simFile{}, slow: 3 * time.Second}
	h.address = sched.Identity{IP: netip.IPv6Loopback(), Dir: fmt.Sprintf("%05d", h.id)}
	if w.IntN(10) == 0 {
		h.slow *= 10
	}
	w.hosts = append(w.hosts, h)
	return h
}

// boot starts a process. One that has its id may have another address.
func (w *world) boot(h *host) {
	l := &process{
		world: w, host: h, identity: h.address, stranger: !w.shared && int(h.id) >= w.workers,
		held: map[sched.AttemptID]*held{}, intactRuns: map[sched.AttemptID]bool{}, copies: map[int]runCopy{},
		holders: map[int]sched.Holder{}, stage: protocol.NoStage, memory: 1e9 + w.Int64N(256),
	}
	w.processes = append(w.processes, l)
	l.number = task.IncarnationID(len(w.processes))
	if h.hasID && w.IntN(3) == 0 {
		w.seen["new address"]++
		l.identity.Dir += " moved"
	}
	h.current = l
	l.connect()
}

// connect dials until a master answers.
func (l *process) connect() {
	m := l.latest
	if !m.isAwake() {
		l.at(l.downUntil+l.within(tickEvery), func() { l.act(l.connect) })
		return
	}
	c := &line{process: l, to: m, session: newSession(l.conn, l.identity.IP)}
	l.line = c
	m.lines = append(m.lines, c)
	m.step(func() {
		m.hear(c, protocol.Report{Hello: &protocol.Hello{Dir: []byte(l.identity.Dir)}})
		m.hear(c, protocol.Report{Ready: l.ready()})
	})
}

func (l *process) ready() *protocol.Ready {
	r := &protocol.Ready{
		Incarnation: l.number, Budget: mem.Budget{Memory: l.memory, Threads: 1}, Existing: stampsOf(l.files),
	}
	if l.hasID {
		r.IDs = []sched.WorkerID{l.host.id}
	}
	if l.begun {
		r.Holding = &protocol.Holding{Self: l.id, Stage: l.stage}
		for _, id := range slices.Sorted(maps.Keys(l.held)) {
			h := l.held[id]
			r.Holding.Attempts = append(r.Holding.Attempts, protocol.Held{Attempt: id, Task: h.task, Done: h.done})
		}
	}
	return r
}

// outputs returns the files in the directory that the process writes to.
func (l *process) outputs() map[int]*simFile {
	if l.shared {
		return l.sharedFiles
	}
	return l.files
}

func (c *line) follow(o protocol.Order) {
	switch {
	case o.Plan != nil:
		c.id = o.Plan.Self
	case o.Check != nil:
		c.report(protocol.Report{Checked: &protocol.Checked{Round: o.Check.Round}})
	case o.Begin != nil:
		c.begun = true
		c.hasID = !c.shared
		c.remove(c.files, o.Begin.Remove)
	case o.Runs != nil:
		c.learn(o.Runs)
	case o.Stage != nil:
		c.stage = o.Stage.Index
	case o.Start != nil:
		c.start(o.Start)
	case o.Cancel != 0:
		c.cancel(o.Cancel)
	case o.Grant != nil:
		if c.unlucky(40) {
			c.stall(1 + c.within(3*workerTimeout))
		}
		c.act(func() { c.commit(o.Grant.Attempt) })
	case o.Inspect != nil:
		if o.Inspect.Step == output.Check {
			c.checkFiles(c.files, c.id, o.Inspect.Files)
		}
		c.report(protocol.Report{Inspected: &protocol.Inspected{Version: o.Inspect.Version}})
	}
}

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
func (l *process) crash() {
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
		l.meddle(l.files)
		l.boot(l.host)
	})
}

func (l *process) stall(d time.Duration) {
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

// hangUp breaks the connection. The process goes on alone until it finds out, and then makes another, unless it has not
// begun and so has nothing to keep.
func (c *line) hangUp(foundOutIn time.Duration) {
	if c.cutOff {
		return
	}
	c.cutOff = true
	c.at(c.now+c.within(workerTimeout), func() {
		c.to.step(func() { c.to.real.handle(event{session: c.session, err: io.EOF}) })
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

// act does something as soon as the process is able to.
func (l *process) act(do func()) {
	if l.now < l.stalledUntil {
		l.deferred = append(l.deferred, do)
	} else if !l.dead {
		do()
	}
}

func (l *process) latency() time.Duration { return l.within(200 * time.Millisecond) }

// delivers reports whether a message gets through. After one that does not, none does.
func (c *line) delivers() bool {
	if !c.dead && c.unlucky(50) {
		c.seen["lost message"]++
		c.hangUp(c.within(2 * workerTimeout))
	}
	return !c.cutOff
}

// order sends the process an order. Orders keep their sequence, and none comes after the next connection is made.
func (c *line) order(o protocol.Order) {
	if c.delivers() {
		c.lastOrder = max(c.lastOrder, c.now+c.latency())
		c.at(c.lastOrder, func() {
			c.act(func() {
				if c.line == c {
					c.follow(o)
				}
			})
		})
	}
}

// report sends the master news, which may overtake other news, and may come again much later.
func (l *process) report(r protocol.Report) {
	c := l.line
	if !c.delivers() {
		return
	}
	hear := func() { c.to.step(func() { c.to.hear(c, r) }) }
	l.at(l.now+l.latency(), hear)
	if l.IntN(8) == 0 {
		l.seen["duplicate"]++
		l.at(l.now+l.within(2*workerTimeout), hear)
	}
}

func (l *process) fail(attempt sched.AttemptID, blame sched.Blame, input int) {
	l.cancel(attempt)
	l.report(protocol.Report{Failed: &protocol.Failed{
		Attempt: attempt, Blame: blame, Input: input, Error: fmt.Sprint("simulated failure with blame ", blame),
	}})
}

// hasMishap reports whether something goes wrong that counts against a task.
func (l *process) hasMishap() bool {
	if l.failuresLeft == 0 || !l.unlucky(15) {
		return false
	}
	l.failuresLeft--
	return true
}

// learn takes the holders of the runs, and copies some of the new runs while it has nothing to merge.
func (l *process) learn(news *protocol.Runs) {
	if news.Peers != nil {
		l.peers = news.Peers
	}
	maps.Copy(l.holders, news.Holders)
	if l.shared || l.merging || l.workers > maxCopyingWorkers {
		return
	}
	for _, i := range slices.Sorted(maps.Keys(news.Holders)) {
		if r := l.locate(i); r.holder != nil && r.holder != l && l.IntN(4) > 0 {
			l.at(l.now+l.within(time.Second), func() { l.act(func() { l.copyRun(i, r) }) })
		}
	}
}

// locate returns where the process believes a run to be. A run that is lost or not yet made has no holder.
func (l *process) locate(index int) run {
	holder := l.holders[index]
	if holder.Attempt == 0 || l.peers[holder.Worker].Incarnation == 0 {
		return run{}
	}
	return run{l.processes[l.peers[holder.Worker].Incarnation-1], holder.Attempt}
}

// copyRun tells nobody of a failure, which is left for a merge to meet.
func (l *process) copyRun(task int, r run) {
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

func (l *process) answers() bool { return l != nil && !l.dead && l.stalledUntil <= l.now }

// start runs an attempt. A merge has fetched all that it needs some time before it ends.
func (l *process) start(o *protocol.Start) {
	maps.DeleteFunc(l.held, func(_ sched.AttemptID, h *held) bool {
		return h.task.Stage == sampling && h.done != nil && l.stage > sampling && l.hasSplitters()
	})
	l.held[o.Attempt] = &held{task: sched.TaskID{Stage: l.stage, Index: o.Index}}
	takes := 1 + l.within(l.slow)
	if o.Proof != nil {
		file := l.outputs()[o.Index]
		if file != nil && file.stamp == *o.Proof.File && !file.spoilt && o.Proof.Digest == digestOf(o.Index) {
			l.at(l.now+takes, func() { l.act(func() { l.prove(o.Attempt) }) })
			return
		}
		l.seen["failed proof"]++
	}
	if l.stage == reducing {
		l.merging = true
		l.at(l.now+l.within(takes), func() { l.act(func() { l.fetch(o.Attempt) }) })
	}
	l.at(l.now+takes, func() { l.act(func() { l.finish(o.Attempt) }) })
}

func digestOf(index int) disk.Digest { return disk.Digest(index + 1) }

func (l *process) prove(attempt sched.AttemptID) {
	if l.held[attempt] != nil {
		delete(l.held, attempt)
		l.report(protocol.Report{Proved: attempt})
	}
}

func (l *process) cancel(attempt sched.AttemptID) {
	delete(l.held, attempt)
	delete(l.intactRuns, attempt)
}

func (l *process) finish(attempt sched.AttemptID) {
	h := l.held[attempt]
	if h == nil {
		return
	}
	if l.hasMishap() {
		l.fail(attempt, sched.BlameTask, 0)
		return
	}
	h.done = &protocol.Done{Attempt: attempt, Outcome: task.Outcome{Records: 1, Digest: digestOf(h.task.Index)}}
	switch h.task.Stage {
	case sampling:
		h.done.Outcome.Data = []byte("samples")
	case mapping:
		l.intactRuns[attempt] = !l.hasMishap()
		if !l.intactRuns[attempt] {
			l.referee.damaged[attempt] = true
			l.seen["damaged run"]++
		}
	case reducing:
		h.done.File = &output.Stamp{Index: h.task.Index, Size: 1, ModTime: int64(attempt), Inode: uint64(attempt)}
	}
	l.referee.finished[h.task] = true
	l.report(protocol.Report{Done: h.done})
}

// fetch reads the runs, or a stretch of them in a large job. A copy needs no word from its holder.
func (l *process) fetch(attempt sched.AttemptID) {
	runs := len(l.stages[mapping].Pins)
	from := l.IntN(runs + 1)
	for step := 0; step < min(runs, 20) && l.held[attempt] != nil; step++ {
		i := (from + step) % runs
		r := l.locate(i)
		switch c, copied := l.copies[i]; {
		case copied && !c.intact:
			l.seen["damaged copy"]++
			clear(l.copies)
			l.fail(attempt, sched.BlameTask, 0)
		case copied && c.holder.dead:
			l.seen["merge from a copy of a lost run"]++
		case copied:
		case !r.holder.answers():
			l.fail(attempt, sched.BlamePeer, 0)
		case !r.holder.intactRuns[r.attempt]:
			l.fail(attempt, sched.BlameInput, i)
		}
	}
}

func (l *process) commit(attempt sched.AttemptID) {
	h := l.held[attempt]
	if h == nil {
		return
	}
	if l.hasMishap() {
		l.fail(attempt, sched.BlameTask, 0)
		return
	}
	if l.line.to != l.latest || l.line.session.member == nil {
		l.seen["fenced commit"]++
	}
	delete(l.held, attempt)
	stamp := *h.done.File
	l.outputs()[h.task.Index] = &simFile{granted: stamp, stamp: stamp, writer: l}
	l.referee.renamed[attempt] = true
	l.report(protocol.Report{Committed: &protocol.Committed{Attempt: attempt, Stamp: stamp}})
}
