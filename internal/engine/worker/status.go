package worker

import (
	"context"
	"runtime/trace"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// maxKeptStatuses is far more than a job has stages, even if it falls back many times.
	maxKeptStatuses = 64
	// maxPeersReported bounds what the master keeps, which grows with the square of the workers.
	maxPeersReported = 1024
)

// sayGoodbye sends the last status.
func (in *incarnation) sayGoodbye() {
	in.handle(func(m *machine) {
		s := in.status()
		if in.hasPeers() && in.welcome.Workers <= maxPeersReported {
			s.Peers = new(in.exchange.Traffic.Peers())
		}
		m.tell(protocol.Report{Status: s})
	})
}

// The rest of this file runs with in.mu held, so statuses are sent in the order in which they are measured.

func (in *incarnation) hasPeers() bool { return in.node != nil && in.exchange != nil }

func (in *incarnation) progress() map[sched.AttemptID]int64 {
	done := map[sched.AttemptID]int64{}
	for id, a := range in.running {
		done[id] = a.Meter.Done.Load()
	}
	return done
}

func (in *incarnation) status() *protocol.Status {
	s := &protocol.Status{Progress: in.progress(), Stuck: in.Disks.HasWaited(in.welcome.Timeout)}
	in.accounts.read(s, in.Disks)
	if in.hasPeers() {
		in.addTraffic(s)
	}
	return s
}

// addTraffic fills in what the shuffle has moved, less the bytes that only measured links.
func (in *incarnation) addTraffic(s *protocol.Status) {
	stats := in.node.Stats()
	fetched, served := in.exchange.ProbeBytes()
	s.Shuffle = stats.Shuffle
	s.Shuffle.Bytes = max(stats.Bytes-fetched, 0)
	s.Shuffle.WireBytes = max(stats.WireBytes-fetched, 0)
	s.Usage.WireInBytes = s.Shuffle.WireBytes
	s.Usage.WireOutBytes = max(stats.SentWireBytes-served, 0)
	s.Usage.LostPackets = stats.LostPackets
	s.Usage.DroppedPackets = stats.DroppedPackets
	s.Counters.WireIn = s.Usage.WireInBytes
	s.Counters.WireOut = s.Usage.WireOutBytes
	s.Counters.CodecSeconds = stats.CodecSeconds
	s.Counters.FetchSeconds = in.exchange.Traffic.Seconds()
	s.SilentPeers = map[sched.WorkerID]time.Duration{}
	for worker, address := range in.exchange.Peers() {
		if waited := in.node.Silence(address); waited > in.welcome.Timeout {
			s.SilentPeers[sched.WorkerID(worker)] = waited
		}
	}
}

// enterStage sends the status that ends the current stage, and keeps it for later masters. The stage may be nil.
func (in *incarnation) enterStage(stage *protocol.StageEntry) {
	s := in.status()
	a := &in.accounts
	if len(a.kept) == maxKeptStatuses {
		a.kept = slices.Delete(a.kept, 1, 2)
	}
	a.kept = append(a.kept, *s)
	a.stage = stage
	if in.OwnsProcess && in.node != nil { // joining and shuffling touch more of the program than its share
		in.site.Budget.TrimProgram()
	}
	in.machine.tell(protocol.Report{Status: s})
	var name resultfile.PhaseName
	if stage != nil {
		name = stage.Phase
	}
	trace.Log(context.Background(), "phase", string(name))
}

// addStatuses completes a holding, unless that is nil.
func (in *incarnation) addStatuses(h *protocol.Holding) {
	if h != nil {
		h.Statuses = append(slices.Clone(in.accounts.kept), *in.status())
		h.Disks = in.accounts.disks
	}
}
