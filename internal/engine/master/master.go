package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/grants"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	tickInterval = 100 * time.Millisecond
	// minStraggle keeps a moment's load on a host from causing backup attempts.
	minStraggle = 2 * time.Second
	// abortGrace is how long a failed job waits for its workers to clean up.
	abortGrace = 1200 * time.Millisecond
)

// Config describes a job to its master. Zero values mean the defaults.
type Config struct {
	Planner  job.Planner
	Workers  int
	Observer job.Observer

	Listen string // host:port
	// Listener, unless nil, brings the workers in place of a port. The master closes it.
	Listener  net.Listener
	Networks  []string
	Token     auth.Token
	Transport protocol.Transport
	Compress  protocol.Compression
	HostNames resultfile.HostNames

	// Inputs and Output are both set for shared storage.
	Inputs []string
	Output string
	// Storage is how the master reaches Inputs and Output. By default it opens them itself.
	Storage shared.Storage
	// Commit, if set, gives its name to an output that all the tasks have written together. The master calls it in
	// place of granting each file its name, once the planner has accepted the result.
	Commit func() error
	// The caller has read TokenFile and will write ResultFile. They are checked against the job's files.
	TokenFile, ResultFile string

	NoSync, Cold, Force                      bool
	JoinTimeout, WorkerTimeout, StallTimeout time.Duration
	// Journal, unless nil, keeps the job's decisions, and may have those of earlier masters. The caller closes it.
	Journal *journal.Journal
	Fault   func(op, path string) error // see disk.FS
	// OwnsWorkers says that the workers end with this master, and are started anew with the next.
	OwnsWorkers bool
	// TimeStartUp starts the clock just before Listening is called, rather than when the last worker joins.
	TimeStartUp bool

	// Listening is told the address for workers, and Joined their IPs in key order. Both may be nil,
	// and neither may wait for the job. An error from them fails it.
	Listening func(netip.AddrPort) error
	Joined    func([]netip.Addr) error
}

// Settings returns what is known of a job before any worker has joined.
func (config Config) Settings(alone bool) resultfile.Settings {
	settings := resultfile.Settings{
		Job: config.Planner.Kind().Name, Workers: config.Workers, Data: resultfile.OwnInput,
		Transport: string(config.Transport.OrFirst()), Compress: string(config.Compress),
		Sync: !config.NoSync, Cold: config.Cold, Shared: config.Output != "",
		InStore: location.IsObject(config.Output) || slices.ContainsFunc(config.Inputs, location.IsObject),
	}
	if alone {
		settings.Workers = 1
		settings.Transport = "none"
		settings.Compress = "none"
	}
	return settings
}

// master is the state of the loop that owns a job. Only that loop's goroutine touches it.
type master struct {
	Config
	log        recorder
	alone      bool           // its one worker is in this process
	listed     *input.Listing // that worker's own input, which it does not send
	welcome    protocol.Welcome
	shared     *sharedOutput
	events     chan event
	background sync.WaitGroup

	started   time.Time // the zero of the roster's and the scheduler's time
	footprint output.Footprint
	roster    *sched.Roster
	sessions  map[sched.SessionID]*session // from their hello until they end or are dismissed
	lastID    sched.SessionID
	members   []*member

	// past is what earlier masters have decided, until this one has waited for their workers.
	past *journal.History
	// listening says that workers can find this master.
	listening bool

	oneHost   bool
	plan      job.Plan
	scheduler *sched.Scheduler
	stage     int
	stageNews protocol.Frame // what a worker must know of the current stage
	shares    map[int][]byte
	runs      runNews
	progress  progress
	ledger    *ledger.Ledger

	// audience is who may read all the inputs.
	audience disk.Audience
	// replaces says that the output holds an earlier result, which stays until this job's is complete.
	replaces bool
	outputs  int // how many files the job commits
	grants   grants.Book
	// written has the file of each attempt that is about to get its grant.
	written   map[sched.AttemptID]*output.Stamp
	unproved  map[int]grants.Candidate // by index
	finishing finishing

	lastSnapshot time.Time

	over bool
	err  error
}

// Run runs a job on workers that connect to it. The trial is filled as far as the job got.
func Run(ctx context.Context, config Config) (resultfile.Trial, error) {
	m := newMaster(config, false)
	return m.run(ctx, func(ctx context.Context) error {
		listener, address, err := m.listen(ctx)
		if err != nil {
			return err
		}
		m.welcome.Loopback = listener.Addr().(*net.TCPAddr).IP.IsLoopback()
		context.AfterFunc(ctx, func() { _ = listener.Close() }) // nobody is left to tell
		m.background.Go(func() { m.accept(ctx, listener) })
		if m.TimeStartUp {
			m.ledger.StartClock(time.Now())
		}
		if m.Listening == nil {
			return nil
		}
		return m.Listening(address)
	})
}

func newMaster(config Config, alone bool) *master {
	config.Transport = cmp.Or(config.Transport, protocol.AutoTransport)
	config.Compress = cmp.Or(config.Compress, protocol.DefaultCompression)
	config.JoinTimeout = cmp.Or(config.JoinTimeout, protocol.DefaultJoinTimeout)
	config.WorkerTimeout = cmp.Or(config.WorkerTimeout, protocol.DefaultWorkerTimeout)
	config.StallTimeout = cmp.Or(config.StallTimeout, protocol.DefaultStallTimeout)
	if config.Storage == nil {
		config.Storage = &shared.Mounted{Fault: config.Fault}
	}
	// A small cluster's heartbeats come often enough to move a progress bar. A large cluster's would swamp the master.
	heartbeat := 2*tickInterval + time.Duration(config.Workers)*time.Millisecond
	m := &master{
		Config: config, alone: alone, started: time.Now(), ledger: ledger.New(config.Settings(alone)),
		log: config.Journal, written: map[sched.AttemptID]*output.Stamp{},
		events: make(chan event, 1024), sessions: map[sched.SessionID]*session{}, shares: map[int][]byte{},
		runs: runNews{holders: map[int]sched.Holder{}}, unproved: map[int]grants.Candidate{},
		welcome: protocol.Welcome{
			Job: task.NewJobID(), Epoch: 1, StallTimeout: config.StallTimeout,
			Kind: config.Planner.Kind().Name, Workers: config.Workers, Transport: config.Transport,
			Compress: config.Compress, Sync: !config.NoSync, Cold: config.Cold, Networks: config.Networks,
			Heartbeat: max(min(config.WorkerTimeout/beatsPerTimeout, heartbeat), time.Millisecond),
		},
	}
	if j := config.Journal; j != nil {
		m.welcome.Job = j.Job()
		m.welcome.Epoch = j.Epoch
		m.welcome.Resumable = true
	}
	m.grants = grants.Book{NeedsProof: m.needsProof, InStore: location.IsObject(config.Output)}
	m.ledger.OnFault = func(index int, f resultfile.Fault) {
		m.log.Append(journal.Record{Fault: &journal.Fault{Index: index, Fault: f}})
	}
	rules := sched.Rules{Workers: config.Workers, Shared: config.Output != "", MaxWorkers: job.MaxWorkers}
	if !alone {
		m.welcome.Timeout = config.WorkerTimeout
		rules.Timeout = config.JoinTimeout
	}
	m.roster = sched.NewRoster(rules)
	return m
}

// run calls open to let workers in, and sees the job through.
func (m *master) run(ctx context.Context, open func(context.Context) error) (resultfile.Trial, error) {
	// Connections outlast an interruption, to tell the workers of it.
	connections, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	err := m.prepare(ctx)
	if err == nil {
		err = open(connections)
	}
	if err != nil {
		m.finish(err)
	}
	m.loop(ctx)
	if m.err == nil {
		m.err = m.conclude(ctx)
	}
	m.err = m.explainUnfinished(m.err)
	// Workers that outlive their master are left to wait for the next, as they would if it were killed.
	if !m.Journal.IsResumable() || m.OwnsWorkers || ctx.Err() == nil && !errors.Is(m.err, journal.ErrFenced) {
		m.announceEnd(ctx)
	}
	disconnect()
	m.background.Wait()
	if m.shared != nil {
		m.err = errors.Join(m.err, m.releaseShared(ctx))
	}
	trial := m.ledger.Close(m.err)
	if warning := trial.SettleCold(); warning != "" {
		m.Observer.Note(warning)
	}
	return trial, m.err
}

func (m *master) prepare(ctx context.Context) (err error) {
	if m.Workers < 1 || m.Workers > job.MaxWorkers {
		return fmt.Errorf("a job takes 1 to %d workers, not %d", job.MaxWorkers, m.Workers)
	}
	if m.welcome.Config, err = m.Planner.Config(); err != nil {
		return err
	}
	if err := m.readPast(); err != nil {
		return err
	}
	if m.Output != "" {
		if m.shared, err = m.claimShared(ctx); err != nil {
			return err
		}
		m.welcome.Shared = &m.shared.SharedStorage
	}
	m.footprint = output.NewFootprint(append([]string{m.TokenFile}, m.Inputs...), []string{m.ResultFile})
	if _, err = m.findOverlaps(nil); err != nil || !m.isResuming() {
		return err
	}
	return m.resume()
}

func (m *master) loop(ctx context.Context) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for interrupted := ctx.Done(); !m.over; {
		select {
		case <-interrupted:
			if m.finishing.uninterruptible {
				m.Observer.Note(protocol.FinishingNote)
				interrupted = nil
			} else {
				m.finish(parallel.Interrupted(ctx))
			}
		case <-m.Journal.Failed():
			m.finish(m.Journal.Err())
		case e := <-m.events:
			m.advance()
			m.handle(e)
		case <-ticker.C:
			m.advance()
			m.tick()
		}
		m.carryOut(ctx)
		if !m.finishing.uninterruptible { // a signal that was put off takes effect now
			interrupted = ctx.Done()
		}
	}
}

func (m *master) advance() {
	if m.scheduler != nil {
		m.scheduler.Advance(time.Since(m.started))
	}
}

func (m *master) tick() {
	m.roster.Tick(time.Since(m.started))
	if m.scheduler != nil && !m.isResuming() {
		m.scheduler.Tick()
		m.announceNewRuns()
		if now := time.Since(m.started); now >= m.progress.due {
			m.progress.due = now + m.welcome.Heartbeat/4 // showing progress looks at every running task
			m.showProgress()
			m.showSnapshot()
		}
	}
}

func (m *master) handle(e event) {
	s, r := e.session, e.report
	switch {
	case e.err != nil:
		delete(m.sessions, s.id)
		m.roster.Leave(s.id, errors.New(s.conn.Explain(e.err)))
	case r.Hello != nil && r.Hello.Job == m.welcome.Job && r.Hello.Epoch > m.welcome.Epoch && m.Journal != nil:
		m.Journal.Fence()
		m.finish(journal.ErrFenced)
	case r.Hello != nil && s.hello == nil:
		m.register(s, r.Hello)
		m.send(protocol.Order{Welcome: &m.welcome}, s)
	case s.hello == nil:
		s.conn.Close()
	case m.sessions[s.id] == nil: // the session has been dismissed
	case r.Quit != nil:
		s.quit = r.Quit
		m.roster.Quit(s.id, s.identity(), errors.New(r.Quit.Reason), r.Quit.Fatal)
	case r.Ready != nil && s.ready == nil:
		s.ready = r.Ready
		m.HostNames.Give(&s.ready.Host)
		if m.listed != nil {
			s.ready.Files = m.listed.Files
		}
		m.apply(s)
	case s.member == nil:
	case r.Status != nil:
		m.onStatus(s.member, r.Status)
		m.watchPeers(s.member, r.Status)
	case r.Dropped != nil:
		m.notef("warning: %v", m.blame(s.label(), r.Dropped.Reason))
		m.ledger.NoteFault(resultfile.FaultDisk, s.member.ID, r.Dropped.Reason)
	case r.Checked != nil:
		var err error
		if r.Checked.Error != "" {
			err = errors.New(r.Checked.Error)
		}
		m.roster.Checked(s.id, r.Checked.Round, err)
	default:
		m.onTaskNews(s.member, r)
	}
}

func (m *master) register(s *session, hello *protocol.Hello) {
	m.lastID++
	s.id = m.lastID
	s.hello = hello
	m.sessions[s.id] = s
}

// finish ends the job. The first reason stands.
func (m *master) finish(err error) {
	if !m.over {
		m.over = true
		m.err = err
	}
}

// blame names the worker in its error, unless it is this very process.
func (m *master) blame(worker, text string) error {
	if m.alone {
		return errors.New(text)
	}
	return fmt.Errorf("worker %s: %s", worker, text)
}

func (m *master) notef(format string, args ...any) { m.Observer.Note(fmt.Sprintf(format, args...)) }

// send encodes an order once, for any number of sessions. An absent worker's session is nil.
func (m *master) send(o protocol.Order, to ...*session) protocol.Frame {
	f, err := protocol.Encode(o)
	if err != nil {
		m.finish(err)
		return nil
	}
	for _, s := range to {
		if s != nil {
			s.post(f)
		}
	}
	return f
}
