package worker

import (
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// accounts measures what a process uses in one incarnation.
type accounts struct {
	born    time.Time
	kernel  *meter.Kernel
	stopped meter.Timer
	// interfaces is as in resultfile.Host.
	interfaces string
	// disks are those that a status has had so far.
	disks []resultfile.Disk
	// kept has the first status and those that ended a stage, from which a new master can tell what each has used.
	kept []protocol.Status

	stage   *protocol.StageEntry // nil before the first and after the last
	counted meter.Usage          // the process's totals, as far as they have been charged
	usage   meter.Usage          // of this incarnation, less the stages that are outside the clock
}

// read fills in what the kernel and the disks have counted.
func (a *accounts) read(s *protocol.Status, disks *disk.Disks) {
	now := disks.Process()
	if a.stage == nil || !a.stage.Untimed {
		a.usage.CPUSeconds += now.CPUSeconds - a.counted.CPUSeconds
		a.usage.DiskReadBytes = max(a.usage.DiskReadBytes+now.DiskReadBytes-a.counted.DiskReadBytes, 0)
		a.usage.DiskWriteBytes += now.DiskWriteBytes - a.counted.DiskWriteBytes
	}
	a.counted = now
	a.usage.PeakRSS = now.PeakRSS
	s.Usage = a.usage
	s.Resident = a.kernel.Resident()
	s.Stage = protocol.NoStage
	if a.stage != nil {
		s.Stage = a.stage.Index
	}
	c := &s.Counters
	c.Seconds = time.Since(a.born).Seconds()
	c.CPUSeconds = now.CPUSeconds
	c.StoppedSeconds = a.stopped.Seconds()
	c.BusySeconds = a.kernel.BusySeconds()
	c.Joules = a.kernel.Joules()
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
			s.NewDisks = append(s.NewDisks, disk)
			a.disks = append(a.disks, disk)
		}
	}
}
