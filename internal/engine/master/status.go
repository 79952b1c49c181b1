package master

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/protocol"
)

func (m *master) onStatus(w *member, status *protocol.Status) {
	w.status = *status
	m.ledger.Read(w.account, readingOf(status))
}

func readingOf(s *protocol.Status) ledger.Reading {
	return ledger.Reading{
		Usage: s.Usage, Shuffle: s.Shuffle, Resident: s.Resident, Counters: s.Counters, Stage: s.Stage,
		NewDisks: s.NewDisks, Peers: s.Peers,
	}
}

// watchPeers tells the scheduler what a worker's status says about the network between the workers.
func (m *master) watchPeers(w *member, status *protocol.Status) {
	if m.scheduler == nil {
		return
	}
	if status.Stuck {
		m.scheduler.Excuse(w.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(status.SilentPeers)) {
		if id < 0 || int(id) >= len(m.members) || m.members[id].session == nil {
			continue
		}
		waited := status.SilentPeers[id]
		reason := fmt.Sprintf("no answer from peer %s for %v, though both reach the master; "+
			"check the network and the firewalls between them, or raise --worker-timeout",
			m.members[id].session.ready.Address, waited.Round(time.Second/10))
		m.scheduler.SilentPeer(id, waited, m.blame(w.label(), reason))
	}
}
