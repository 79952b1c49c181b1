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

// LifeID numbers the connections of workers to the master, from 1.
type LifeID int

// Identity is where a worker on local storage was last seen.
type Identity struct {
	IP  netip.Addr
	Dir string // its first output directory
}

// Applicant is a life that is ready to work.
type Applicant struct {
	Life LifeID
	Identity
	// Was has the workers that it may be: the one that its life has been so far, or those whose ids are with its
	// output and whose input it has.
	Was []WorkerID
	// Via is the master's address at which it arrived.
	Via netip.Addr
	// Unfit turns it away. Obstacle ends the job, unless that has begun.
	Unfit, Obstacle error
}

// Rules says whom a Roster admits.
type Rules struct {
	Workers int // needed to start
	// On Shared storage every life is a new worker, and up to MaxWorkers may join.
	Shared     bool
	MaxWorkers int
	// Patience bounds the wait for the first Workers. Zero means no bound.
	Patience time.Duration
}

// ChangeKind is what a Change announces.
type ChangeKind int

const (
	// Awaiting says that only the Applicants have come so far.
	Awaiting ChangeKind = iota
	// Gathered says that the job can be planned. Applicants are its workers, in key order, each with
	// the IP by which other hosts know it.
	Gathered
	// Admitted makes Life the life of Worker, which has no other.
	Admitted
	// Dismissed turns Life away, for the reason Err, from a job that goes on.
	Dismissed
	// Lost says that Worker's life has ended, for the reason Err.
	Lost
	// Checking asks the workers that are present to try each other, and to answer for this Round.
	Checking
	// Begun says that they all have, so that tasks may start.
	Begun
	// Resumed says that a new master has waited for the job's workers, so that tasks may start.
	Resumed
	// Aborted ends the job with Err, which comes from Life if that is set. Nothing follows it.
	Aborted
)

// Change is something for the caller of a Roster to do.
type Change struct {
	Kind       ChangeKind
	Life       LifeID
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
// each other, and from then on knows which life is which worker's. The caller passes Admitted, Lost
// and Begun on to the Scheduler.
type Roster struct {
	rules   Rules
	changes []Change
	aborted bool

	waiting     []Applicant
	noticedAt   time.Duration
	noticeIsDue bool

	lives      []LifeID // by worker, and 0 while it is absent; empty until the workers are gathered
	present    map[LifeID]WorkerID
	identities map[Identity]WorkerID

	round     int
	unchecked map[LifeID]bool // in this round
	begun     bool

	resumption *resumption // while a new master waits for the job's workers
}

// NewRoster returns the roster of a job that nobody has joined yet.
func NewRoster(rules Rules) *Roster {
	return &Roster{rules: rules, noticeIsDue: true, present: map[LifeID]WorkerID{}, identities: map[Identity]WorkerID{}}
}

// Changes returns what the events since the last call ask for.
func (r *Roster) Changes() []Change {
	changes := r.changes
	r.changes = nil
	return changes
}

// HasBegun reports whether Begun has been announced, by this master or an earlier one.
func (r *Roster) HasBegun() bool { return r.begun }

func (r *Roster) gathered() bool { return len(r.lives) > 0 }

func (r *Roster) announce(c Change) {
	if !r.aborted {
		r.changes, r.aborted = append(r.changes, c), c.Kind == Aborted
	}
}

// Apply reports that a life is ready. It takes the place of an earlier life of its worker at once,
// even if that still seems to be there.
func (r *Roster) Apply(a Applicant) {
	worker, known := r.recognise(a)
	hasRoom := r.rules.Shared && len(r.lives) < r.rules.MaxWorkers
	switch {
	case a.Unfit != nil:
		r.dismiss(a.Life, a.Unfit)
	case r.gathered() && !known && !hasRoom:
		r.dismiss(a.Life, fmt.Errorf(
			"the job has its %d workers; one that rejoins needs its old input, and its old output or address",
			len(r.lives)))
	case a.Obstacle != nil && !r.begun:
		r.announce(Change{Kind: Aborted, Life: a.Life, Err: a.Obstacle})
	case !r.gathered():
		r.gather(a)
	case known:
		if earlier := r.lives[worker]; earlier != 0 {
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
	was := slices.DeleteFunc(slices.Clone(a.Was), func(id WorkerID) bool { return id < 0 || int(id) >= len(r.lives) })
	byAddress, known := r.identities[a.Identity]
	absent := slices.IndexFunc(was, func(id WorkerID) bool { return r.lives[id] == 0 })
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
		r.dismiss(r.waiting[same].Life, errReplaced)
	}
	r.waiting, r.noticeIsDue = append(r.waiting, a), true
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

// publicIPs names workers as other hosts know them. Where some come from afar, one that came by
// loopback, as the master's host name often leads it to, goes by the master's address.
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
	worker := WorkerID(len(r.lives))
	r.lives = append(r.lives, 0)
	r.admit(worker, a)
}

func (r *Roster) admit(worker WorkerID, a Applicant) {
	if known, found := r.identities[a.Identity]; !r.rules.Shared && (!found || known != worker) {
		maps.DeleteFunc(r.identities, func(_ Identity, id WorkerID) bool { return id == worker })
		r.identities[a.Identity] = worker
	}
	r.lives[worker], r.present[a.Life] = a.Life, worker
	r.announce(Change{Kind: Admitted, Life: a.Life, Worker: worker})
	if r.resumption != nil {
		delete(r.resumption.awaited, worker)
		r.resumeIfDue(0)
	}
}

func (r *Roster) dismiss(life LifeID, reason error) {
	r.announce(Change{Kind: Dismissed, Life: life, Err: reason})
	r.Leave(life, reason)
}

// Leave reports that a life's connection has ended.
func (r *Roster) Leave(life LifeID, reason error) {
	if i := slices.IndexFunc(r.waiting, func(a Applicant) bool { return a.Life == life }); i >= 0 {
		r.waiting, r.noticeIsDue = slices.Delete(r.waiting, i, i+1), true
	}
	if worker, present := r.present[life]; present {
		delete(r.present, life)
		r.lives[worker] = 0
		r.announce(Change{Kind: Lost, Life: life, Worker: worker, Err: reason})
		r.check()
	}
}

// Quit reports that a life gives up, perhaps before it has applied. A fatal reason ends the job if
// that needs the worker.
func (r *Roster) Quit(life LifeID, who Identity, reason error, fatal bool) {
	_, known := r.identities[who]
	_, present := r.present[life]
	if needed := !r.gathered() || known || present && (!r.begun || !r.rules.Shared); fatal && needed {
		r.announce(Change{Kind: Aborted, Life: life, Err: reason})
	} else {
		r.dismiss(life, reason)
	}
}

// check has the workers try each other, afresh after each change, until the job has begun.
func (r *Roster) check() {
	if r.begun {
		return
	}
	r.round++
	r.unchecked = map[LifeID]bool{}
	if r.rules.Shared || len(r.present) == len(r.lives) {
		for life := range r.present {
			r.unchecked[life] = true
		}
		r.announce(Change{Kind: Checking, Round: r.round})
	}
}

// Checked reports a life's answer to a round of checks.
func (r *Roster) Checked(life LifeID, round int, err error) {
	if round != r.round || !r.unchecked[life] {
		return
	}
	if err != nil {
		r.announce(Change{Kind: Aborted, Life: life, Err: err})
		return
	}
	delete(r.unchecked, life)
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
	case r.gathered() || r.rules.Patience == 0:
	case now > r.rules.Patience:
		missing := fmt.Sprintf("%d are", r.rules.Workers-len(r.waiting))
		if r.rules.Workers-len(r.waiting) == 1 {
			missing = "1 is"
		}
		r.announce(Change{Kind: Aborted, Err: fmt.Errorf(
			"only %d of %d workers joined within %v, so %s missing; start the rest, or raise --join-timeout",
			len(r.waiting), r.rules.Workers, r.rules.Patience, missing)})
	case r.noticeIsDue && quiet >= noticeGap || quiet >= reminderGap:
		r.noticedAt, r.noticeIsDue = now, false
		r.announce(Change{Kind: Awaiting, Applicants: slices.Clone(r.waiting)})
	}
}
