package sched

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// SessionID numbers the connections of workers to the master, from 1.
type SessionID int

// Identity is where a worker on local storage was last seen.
type Identity struct {
	IP  netip.Addr
	Dir string // its first output directory
}

// Applicant is a worker process that is ready to work.
type Applicant struct {
	Session SessionID
	Identity
	// Was has the workers that it may be: the one that this process has been so far, or those whose ids lie in its
	// output directory and whose input it has.
	Was []WorkerID
	// Via is the master's address at which it arrived.
	Via netip.Addr
	// Unfit turns the applicant away. Obstacle ends the job, unless the job has begun.
	Unfit, Obstacle error
}

// Rules says whom a Roster admits.
type Rules struct {
	Workers int // needed to start
	// On Shared storage every applicant is a new worker, and up to MaxWorkers may join.
	Shared     bool
	MaxWorkers int
	// Timeout bounds the wait for the first Workers. Zero means no bound.
	Timeout time.Duration
}

// ChangeKind is what a Change announces.
type ChangeKind int

const (
	// Awaiting says that only the Applicants have come so far.
	Awaiting ChangeKind = iota
	// Gathered says that the job can be planned. Applicants are its workers, in key order, each with
	// the IP by which other hosts know it.
	Gathered
	// Admitted makes Session the session of Worker, which has no other.
	Admitted
	// Dismissed turns Session away, for the reason Err, from a job that goes on.
	Dismissed
	// Lost says that Worker's session has ended, for the reason Err.
	Lost
	// Checking asks the workers that are present to try each other, and to answer for this Round.
	Checking
	// Begun says that they all have, so that tasks may start.
	Begun
	// Resumed says that a new master has waited for the job's workers, so that tasks may start.
	Resumed
	// Aborted ends the job with Err, which comes from Session if that is set. Nothing follows it.
	Aborted
)

// Change is something for the caller of a Roster to do.
type Change struct {
	Kind       ChangeKind
	Session    SessionID
	Worker     WorkerID
	Round      int
	Applicants []Applicant
	Err        error
}

const (
	// noticeGap keeps quiet about workers that come within moments of each other.
	noticeGap = time.Second
	// reminderGap is how often a wait in which nobody comes is mentioned again.
	reminderGap = time.Minute
)

var errReplaced = errors.New("another process has joined in its place")

// Roster decides who takes part in a job. It gathers workers until there are enough, has them check
// each other, and from then on knows which session is which worker's. The caller passes Admitted, Lost
// and Begun on to the Scheduler.
type Roster struct {
	rules   Rules
	changes []Change
	aborted bool

	waiting     []Applicant
	noticedAt   time.Duration
	noticeIsDue bool

	sessions   []SessionID // by worker, and 0 while it is absent; empty until the workers are gathered
	present    map[SessionID]WorkerID
	identities map[Identity]WorkerID

	round     int
	unchecked map[SessionID]bool // in this round
	begun     bool

	resumption *resumption // while a new master waits for the job's workers
}

// NewRoster returns the roster of a job that nobody has joined yet.
func NewRoster(rules Rules) *Roster {
	return &Roster{
		rules: rules, noticeIsDue: true, present: map[SessionID]WorkerID{}, identities: map[Identity]WorkerID{},
	}
}

// Changes returns what the events since the last call ask for.
func (r *Roster) Changes() []Change {
	changes := r.changes
	r.changes = nil
	return changes
}

// HasBegun reports whether Begun has been announced, by this master or an earlier one.
func (r *Roster) HasBegun() bool { return r.begun }

func (r *Roster) gathered() bool { return len(r.sessions) > 0 }

func (r *Roster) announce(c Change) {
	if !r.aborted {
		r.changes = append(r.changes, c)
		r.aborted = c.Kind == Aborted
	}
}

// Apply reports that an applicant is ready. It takes the place of an earlier session of its worker at once,
// even if that session still seems to be there.
func (r *Roster) Apply(a Applicant) {
	worker, known := r.recognise(a)
	hasRoom := r.rules.Shared && len(r.sessions) < r.rules.MaxWorkers
	switch {
	case a.Unfit != nil:
		r.dismiss(a.Session, a.Unfit)
	case r.gathered() && !known && !hasRoom:
		r.dismiss(a.Session, fmt.Errorf(
			"the job has its %d workers; one that rejoins needs its old input, and its old output or address",
			len(r.sessions)))
	case a.Obstacle != nil && !r.begun:
		r.announce(Change{Kind: Aborted, Session: a.Session, Err: a.Obstacle})
	case !r.gathered():
		r.gather(a)
	case known:
		if earlier := r.sessions[worker]; earlier != 0 {
			r.dismiss(earlier, errReplaced)
		}
		r.admit(worker, a)
		r.check()
	default:
		r.enrol(a)
		r.check()
	}
}

// recognise goes by a worker's id before its address. A directory that several workers share has all their ids.
func (r *Roster) recognise(a Applicant) (_ WorkerID, known bool) {
	isUnknown := func(id WorkerID) bool { return id < 0 || int(id) >= len(r.sessions) }
	was := slices.DeleteFunc(slices.Clone(a.Was), isUnknown)
	byAddress, known := r.identities[a.Identity]
	absent := slices.IndexFunc(was, func(id WorkerID) bool { return r.sessions[id] == 0 })
	switch {
	case len(was) == 0 || known && slices.Contains(was, byAddress):
		return byAddress, known
	case absent >= 0:
		return was[absent], true
	}
	return was[0], len(was) == 1
}

func (r *Roster) gather(a Applicant) {
	same := slices.IndexFunc(r.waiting, func(other Applicant) bool { return other.Identity == a.Identity })
	if same >= 0 && !r.rules.Shared {
		r.dismiss(r.waiting[same].Session, errReplaced)
	}
	r.waiting = append(r.waiting, a)
	r.noticeIsDue = true
	if len(r.waiting) < r.rules.Workers {
		return
	}
	publicIP := publicIPs(r.waiting)
	slices.SortStableFunc(r.waiting, func(a, b Applicant) int {
		return cmp.Or(publicIP(a).Compare(publicIP(b)), cmp.Compare(a.Dir, b.Dir))
	})
	public := slices.Clone(r.waiting)
	for i, a := range public {
		public[i].IP = publicIP(a)
	}
	r.announce(Change{Kind: Gathered, Applicants: public})
	for _, a := range r.waiting {
		r.enrol(a)
	}
	r.waiting = nil
	r.check()
}

// publicIPs names workers as other hosts know them. A worker on the master's host often connects by loopback, since
// the host's name resolves to that. If other workers are on other hosts, such a worker gets the master's address.
func publicIPs(all []Applicant) func(Applicant) netip.Addr {
	var masterIP netip.Addr
	if afar := slices.IndexFunc(all, func(a Applicant) bool { return !a.IP.IsLoopback() }); afar >= 0 {
		masterIP = all[afar].Via
	}
	return func(a Applicant) netip.Addr {
		if masterIP.IsValid() && a.IP.IsLoopback() {
			return masterIP
		}
		return a.IP
	}
}

func (r *Roster) enrol(a Applicant) {
	worker := WorkerID(len(r.sessions))
	r.sessions = append(r.sessions, 0)
	r.admit(worker, a)
}

func (r *Roster) admit(worker WorkerID, a Applicant) {
	if known, found := r.identities[a.Identity]; !r.rules.Shared && (!found || known != worker) {
		maps.DeleteFunc(r.identities, func(_ Identity, id WorkerID) bool { return id == worker })
		r.identities[a.Identity] = worker
	}
	r.sessions[worker] = a.Session
	r.present[a.Session] = worker
	r.announce(Change{Kind: Admitted, Session: a.Session, Worker: worker})
	if r.resumption != nil {
		delete(r.resumption.awaited, worker)
		r.resumeIfDue(0)
	}
}

func (r *Roster) dismiss(session SessionID, reason error) {
	r.announce(Change{Kind: Dismissed, Session: session, Err: reason})
	r.Leave(session, reason)
}

// Leave reports that a session has ended.
func (r *Roster) Leave(session SessionID, reason error) {
	if i := slices.IndexFunc(r.waiting, func(a Applicant) bool { return a.Session == session }); i >= 0 {
		r.waiting = slices.Delete(r.waiting, i, i+1)
		r.noticeIsDue = true
	}
	if worker, present := r.present[session]; present {
		delete(r.present, session)
		r.sessions[worker] = 0
		r.announce(Change{Kind: Lost, Session: session, Worker: worker, Err: reason})
		r.check()
	}
}

// Quit reports that a worker gives up, perhaps before it has applied. A fatal reason ends the job if
// the job needs the worker.
func (r *Roster) Quit(session SessionID, who Identity, reason error, fatal bool) {
	_, known := r.identities[who]
	_, present := r.present[session]
	if needed := !r.gathered() || known || present && (!r.begun || !r.rules.Shared); fatal && needed {
		r.announce(Change{Kind: Aborted, Session: session, Err: reason})
	} else {
		r.dismiss(session, reason)
	}
}

// check has the workers try each other, afresh after each change, until the job has begun.
func (r *Roster) check() {
	if r.begun {
		return
	}
	r.round++
	r.unchecked = map[SessionID]bool{}
	if r.rules.Shared || len(r.present) == len(r.sessions) {
		for session := range r.present {
			r.unchecked[session] = true
		}
		r.announce(Change{Kind: Checking, Round: r.round})
	}
}

// Checked reports a session's answer to a round of checks.
func (r *Roster) Checked(session SessionID, round int, err error) {
	if round != r.round || !r.unchecked[session] {
		return
	}
	if err != nil {
		r.announce(Change{Kind: Aborted, Session: session, Err: err})
		return
	}
	delete(r.unchecked, session)
	if len(r.unchecked) == 0 {
		r.begun = true
		r.announce(Change{Kind: Begun})
	}
}

// Tick does what depends on time, which starts at zero. Once the workers are gathered, the waiting
// for absent ones is the Scheduler's, which knows who is needed.
func (r *Roster) Tick(now time.Duration) {
	r.resumeIfDue(now)
	switch quiet := now - r.noticedAt; {
	case r.gathered() || r.rules.Timeout == 0:
	case now > r.rules.Timeout:
		missing := fmt.Sprintf("%d are", r.rules.Workers-len(r.waiting))
		if r.rules.Workers-len(r.waiting) == 1 {
			missing = "1 is"
		}
		r.announce(Change{Kind: Aborted, Err: fmt.Errorf(
			"only %d of %d workers joined within %v, so %s missing; start the rest, or raise --join-timeout",
			len(r.waiting), r.rules.Workers, r.rules.Timeout, missing)})
	case r.noticeIsDue && quiet >= noticeGap || quiet >= reminderGap:
		r.noticedAt = now
		r.noticeIsDue = false
		r.announce(Change{Kind: Awaiting, Applicants: slices.Clone(r.waiting)})
	}
}
