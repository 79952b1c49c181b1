package worker

import (
	"context"
	"maps"
	"runtime/trace"
	"time"

	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/sched"
)

// accounts divides what a process uses among the stages of one life.
type accounts struct {
	stage    *protocol.Stage  // nil before the first and after the last
	counted  resultfile.Usage // the process's totals, as far as they have been charged
	usage    resultfile.Usage // of this life, less the stages that are outside the clock
	stageCPU map[int]float64
}

// settle charges what was used since the last call to the current stage.
func (a *accounts) settle() {
	now := meter.Process()
	cpu := now.CPUSeconds - a.counted.CPUSeconds
	if a.stage != nil {
		a.stageCPU[a.stage.Index] += cpu
	}
	if a.stage == nil || !a.stage.Untimed {
		a.usage.CPUSeconds += cpu
		a.usage.DiskReadBytes += now.DiskReadBytes - a.counted.DiskReadBytes
		a.usage.DiskWriteBytes += now.DiskWriteBytes - a.counted.DiskWriteBytes
	}
	a.counted, a.usage.PeakRSS = now, now.PeakRSS
}

func (l *life) enterStage(stage *protocol.Stage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts.settle()
	l.accounts.stage = stage
	var phase resultfile.PhaseName
	if stage != nil {
		phase = stage.Phase
	}
	trace.Log(context.Background(), "phase", string(phase))
}

func (l *life) status() *protocol.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts.settle()
	s := &protocol.Status{
		Usage: l.accounts.usage, StageCPU: maps.Clone(l.accounts.stageCPU), Progress: map[sched.AttemptID]int64{},
	}
	for id, a := range l.attempts {
		s.Progress[id] = a.Meter.Done.Load()
	}
	if l.node != nil && l.exchange != nil {
		net := l.exchange.Stats()
		s.Usage.WireInBytes, s.Usage.WireOutBytes = net.WireBytes, net.SentWireBytes
		s.Usage.LostPackets, s.Usage.DroppedPackets = net.LostPackets, net.DroppedPackets
		s.Shuffle = resultfile.Shuffle{
			Bytes: net.Bytes, WireBytes: net.WireBytes, CodecBytes: net.CodecBytes, SendfileBytes: net.SendfileBytes,
		}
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
