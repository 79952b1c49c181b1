package master

import (
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
)

// runsGap is the least time, for each worker of the job, between two announcements of new runs. Each
// goes to every worker, so this keeps the master to 500 such messages a second.
const runsGap = 2 * time.Millisecond

// runNews is what the workers have been told about the places of runs.
type runNews struct {
	peers   []protocol.Peer
	holders map[int]sched.Holder // by task
	sent    time.Time
	waiting bool // runs have been accepted since
}

// announceNewRuns lets workers fetch while they still sort. On shared storage, and with one worker,
// nobody knows of anything to fetch until the merges start.
func (m *master) announceNewRuns() {
	due := time.Since(m.runs.sent) >= time.Duration(len(m.members))*runsGap
	if m.runs.waiting && due && m.shared == nil && len(m.members) > 1 {
		m.announceRuns()
	}
}

// announceRuns brings every worker up to date.
func (m *master) announceRuns() {
	if m.isResuming() { // the workers know more from the master before than this master knows yet
		return
	}
	news := &protocol.Runs{Holders: map[int]sched.Holder{}}
	if peers := m.peers(); !slices.Equal(peers, m.runs.peers) {
		news.Peers = peers
		m.runs.peers = peers
	}
	for stage, spec := range m.plan.Stages {
		if spec.Keep != sched.WithWorker {
			continue
		}
		for index := range spec.Tasks {
			state, holder := m.scheduler.Task(sched.TaskID{Stage: stage, Index: index})
			if state != sched.Completed {
				holder = sched.Holder{}
			}
			if holder != m.runs.holders[index] {
				news.Holders[index] = holder
				m.runs.holders[index] = holder
			}
		}
	}
	m.runs.sent = time.Now()
	m.runs.waiting = false
	if len(news.Peers)+len(news.Holders) > 0 {
		m.send(protocol.Order{Runs: news}, m.present()...)
	}
}

func (m *master) peers() []protocol.Peer {
	peers := make([]protocol.Peer, len(m.members))
	for i, w := range m.members {
		if w.session != nil {
			peers[i] = protocol.Peer{Address: w.session.ready.Address, Incarnation: w.incarnation}
		}
	}
	return peers
}
