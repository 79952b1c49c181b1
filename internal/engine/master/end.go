package master

import (
	"context"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/parallel"
)

// announceEnd tells the workers how the job ended, and waits while they clean up and give their last accounts.
func (m *master) announceEnd(ctx context.Context) {
	verdict := &protocol.End{Job: m.welcome.Job, Resumable: m.Journal.IsResumable()}
	timeout := m.JoinTimeout
	// Workers that are between two connections would otherwise wait for another master.
	awaited := m.awaitedAtTheEnd()
	if m.err != nil {
		verdict.Error = m.err.Error()
		timeout = abortGrace
		ctx = context.WithoutCancel(ctx)
	} else if m.shared != nil || awaited > 0 {
		// The result is whole without the workers, and a straggler may hang in a task that it has lost.
		timeout = m.WorkerTimeout
	}
	// A signal cuts the wait short, but the workers must still hear that the job has succeeded.
	grace := m.WorkerTimeout
	if m.OwnsWorkers { // the caller ends them, and cleans up after them
		grace = abortGrace
	}
	ctx, done := parallel.Outlast(ctx, grace, nil)
	defer done()
	granted := m.grants.Files()
	for _, s := range m.sessions {
		own := *verdict
		if m.err != nil && !m.keepsFiles() && s.member != nil {
			own.Abandon = &protocol.Abandon{Granted: granted[s.member.ID]}
		}
		m.send(protocol.Order{End: &own}, s)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for len(m.sessions) > 0 || awaited > 0 {
		select {
		case <-ctx.Done():
			return
		case e := <-m.events:
			switch s := e.session; {
			case e.err != nil:
				delete(m.sessions, s.id)
			case e.report.Hello != nil && s.hello == nil:
				m.register(s, e.report.Hello)
				m.send(protocol.Order{End: verdict}, s)
				awaited--
			case e.report.Status != nil && s.member != nil:
				m.onStatus(s.member, e.report.Status)
			}
		}
	}
}

// awaitedAtTheEnd returns how many of an earlier master's workers have yet to find this one.
func (m *master) awaitedAtTheEnd() (count int) {
	if !m.isResuming() || !m.listening || m.OwnsWorkers {
		return 0
	}
	for _, w := range m.past.Workers {
		if w.Present {
			count++
		}
	}
	return count - len(m.sessions)
}
