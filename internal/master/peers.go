package master

import "github.com/dsort/dsort/internal/protocol"

// watchPeers tells the scheduler what a worker's status says about the network between the workers.
func (m *master) watchPeers(w *member, status *protocol.Status) {
	if m.scheduler != nil && status.Stuck {
		m.scheduler.Excuse(w.ID)
	}
}
