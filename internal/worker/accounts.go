package worker

import (
	"context"
	"maps"
	"time"

	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/resultfile"
)

const noStage = -1

// accounts divides a process's CPU time among the stages of one life.
type accounts struct {
	// before is what earlier lives of this process used, which they have reported.
	before   resultfile.Usage
	stage    int
	stageCPU map[int]float64
	counted  float64
}

// settle charges the CPU time since the last call to the current stage, and returns the life's usage.
func (a *accounts) settle() resultfile.Usage {
	now := meter.Process()
	if a.stage != noStage {
		a.stageCPU[a.stage] += now.CPUSeconds - a.counted
	}
	a.counted = now.CPUSeconds
	now.CPUSeconds -= a.before.CPUSeconds
	now.DiskReadBytes -= a.before.DiskReadBytes
	now.DiskWriteBytes -= a.before.DiskWriteBytes
	return now
}

func (l *life) enterStage(stage int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts.settle()
	l.accounts.stage = stage
}

func (l *life) status() *protocol.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &protocol.Status{Usage: l.accounts.settle()}
	s.StageCPU = maps.Clone(l.accounts.stageCPU)
	for _, a := range l.attempts {
		s.Progress += a.Meter.Done.Load()
	}
	if l.node != nil {
		net := l.node.Stats()
		s.Usage.WireInBytes, s.Usage.WireOutBytes, s.Usage.LostPackets = net.WireBytes, net.SentWireBytes, net.LostPackets
		s.Usage.DroppedPackets = net.DroppedPackets
		s.Shuffle = resultfile.Shuffle{Bytes: net.Bytes, WireBytes: net.WireBytes, CodecBytes: net.CodecBytes, SendfileBytes: net.SendfileBytes}
	}
	return s
}

// beat sends the worker's status as its heartbeat.
func (l *life) beat(ctx context.Context) {
	ticker := time.NewTicker(max(l.welcome.Heartbeat, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			l.tell(protocol.Report{Status: l.status()})
		case <-ctx.Done():
			return
		}
	}
}
