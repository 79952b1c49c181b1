package master

import (
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// chooseTransport settles an automatic transport by the hosts of the job's first workers. Workers that join later take
// the same one. So does a master that resumes the job, since the journal has those hosts.
func (m *master) chooseTransport(first []*member) {
	if m.alone || m.welcome.Transport != protocol.AutoTransport {
		return
	}
	workers := make([]resultfile.Worker, len(first))
	for i, w := range first {
		workers[i].Host = w.account.Host
	}
	choice := hardware.ChooseTransport(workers)
	m.welcome.Transport = protocol.Transport(choice.Transport)
	m.ledger.Trial.Settings.Transport = choice.Transport
	m.ledger.Trial.TransportReason = choice.Reason
}
