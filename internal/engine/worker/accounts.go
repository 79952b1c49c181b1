package worker

import (
	"context"
	"runtime/trace"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// accounts measures what a process uses in one life.
type accounts struct {
	// reporting is held from taking a status until it is sent, so that statuses arrive in order. It guards the rest.
	reporting sync.Mutex
	born      time.Time
	kernel    *meter.Kernel
	stopped   meter.Timer
	// interfaces is as in resultfile.Host.
	interfaces string
	// disks are those that a status has had so far.
	disks []resultfile.Disk
	// kept has the first status and those that ended a stage, from which a new master can tell what each has used.
	kept []protocol.Status

	stage   *protocol.StageEntry // nil before the first and after the last
	counted meter.Usage          // the process's totals, as far as they have been charged
	usage   meter.Usage          // of this life, less the stages that are outside the clock
}

// read fills in what the kernel and the disks have counted.
func (a *accounts) read(s *protocol.Status, disks *disk.Disks) {
	now := meter.Process()
	if a.stage == nil || !a.stage.Untimed {
		a.usage.CPUSeconds += now.CPUSeconds - a.counted.CPUSeconds
		a.usage.DiskReadBytes += now.DiskReadBytes - a.counted.DiskReadBytes
		a.usage.DiskWriteBytes += now.DiskWriteBytes - a.counted.DiskWriteBytes
	}
	a.counted, a.usage.PeakRSS = now, now.PeakRSS
	s.Usage, s.Resident, s.Stage = a.usage, a.kernel.Resident(), protocol.NoStage
	if a.stage != nil {
		s.Stage = a.stage.Index
	}
	c := &s.Counters
	c.Seconds, c.CPUSeconds, c.StoppedSeconds = time.Since(a.born).Seconds(), now.CPUSeconds, a.stopped.Seconds()
	c.BusySeconds, c.Joules = a.kernel.BusySeconds(), a.kernel.Joules()
	c.LinkIn, c.LinkOut = a.kernel.Link(a.interfaces)
	c.Store = disks.Store()
	for i, use := range disks.Use() {
		counts, counted := a.kernel.Disk(uint64(use.Device))
		counts.Add(use.DiskCounters, 1)
		c.Disks = append(c.Disks, counts)
		if i == len(a.disks) {
			disk := resultfile.Disk{
				Path: use.Path, ID: meter.DiskID(uint64(use.Device)), Counted: counted, InMemory: use.InMemory(),
			}
			s.NewDisks, a.disks = append(s.NewDisks, disk), append(a.disks, disk)
		}
	}
}

func (l *life) status() *protocol.Status {
	s := &protocol.Status{Progress: map[sched.AttemptID]int64{}}
	l.accounts.read(s, l.Disks)
	s.Stuck = l.Disks.HasWaited(l.welcome.Timeout)
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, a := range l.attempts {
		s.Progress[id] = a.Meter.Done.Load()
	}
	if l.node != nil && l.exchange != nil {
		net, c := l.shuffleStats(), &s.Counters
		s.Usage.WireInBytes, s.Usage.WireOutBytes = net.WireBytes, net.SentWireBytes
		s.Usage.LostPackets, s.Usage.DroppedPackets = net.LostPackets, net.DroppedPackets
		s.Shuffle = resultfile.Shuffle{
			Bytes: net.Bytes, WireBytes: net.WireBytes, CodecBytes: net.CodecBytes, SendfileBytes: net.SendfileBytes,
			CodecSeconds: net.CodecSeconds,
		}
		c.WireIn, c.WireOut, c.CodecSeconds = net.WireBytes, net.SentWireBytes, net.CodecSeconds
		c.FetchSeconds = l.exchange.Traffic.Seconds()
		s.SilentPeers = l.silentPeers()
	}
	return s
}

// report sends a status. amend, if set, may add to it first, and change the accounts for the next.
func (l *life) report(amend func(*protocol.Status)) {
	l.accounts.reporting.Lock()
	defer l.accounts.reporting.Unlock()
	s := l.status()
	if amend != nil {
		amend(s)
	}
	l.tell(protocol.Report{Status: s})
}

// maxKeptStatuses is far more than a job has stages, even if it falls back many times.
const maxKeptStatuses = 64

func (l *life) enterStage(stage *protocol.StageEntry) {
	l.report(func(s *protocol.Status) {
		a := &l.accounts
		if len(a.kept) == maxKeptStatuses {
			a.kept = slices.Delete(a.kept, 1, 2)
		}
		a.stage, a.kept = stage, append(a.kept, *s)
	})
	var phase resultfile.PhaseName
	if stage != nil {
		phase = stage.Phase
	}
	trace.Log(context.Background(), "phase", string(phase))
}

// maxPeersReported bounds what the master keeps, which grows with the square of the workers.
const maxPeersReported = 1024

func (l *life) sayGoodbye() {
	if l.attached.Load() == nil { // it may have stalled on the way, with the accounts in hand
		return
	}
	l.report(func(s *protocol.Status) {
		l.mu.Lock() // after a stall, the goroutine that follows orders may still run
		defer l.mu.Unlock()
		if l.exchange != nil && l.node != nil && l.welcome.Workers <= maxPeersReported {
			s.Peers = new(l.exchange.Traffic.Peers())
		}
	})
}
