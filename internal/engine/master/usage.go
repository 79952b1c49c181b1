package master

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// usage is what one worker has used over all its lives.
type usage struct {
	disks    []resultfile.Disk
	stages   map[int]*resultfile.Counters
	peers    meter.Peers
	timeline timeline
	// recent is what has been used since the last snapshot.
	recent resultfile.Counters

	life lifeUsage
}

func newUsage(workers int) usage {
	return usage{stages: map[int]*resultfile.Counters{}, timeline: newTimeline(workers)}
}

// lifeUsage is what it takes to read the statuses of one life.
type lifeUsage struct {
	last *resultfile.Counters // nil before the first status
	// places has the index in usage.disks of each of the life's disks.
	places []int
	// behind is how far the life's clock is behind the job's. The quickest message tells it best.
	behind   float64
	hasClock bool
}

func (u *lifeUsage) setClock(now float64, s *protocol.Status) {
	if behind := now - s.Counters.Seconds; !u.hasClock || behind < u.behind {
		u.behind, u.hasClock = behind, true
	}
}

// sharedCounter is something that the kernel counts for all programs at once.
type sharedCounter struct{ kind, id string }

func diskCounter(d resultfile.Disk) sharedCounter { return sharedCounter{"disk", d.ID} }
func linkCounter(h resultfile.Host) sharedCounter {
	return sharedCounter{"link", h.Name + " " + h.Address}
}
func coreCounter(h resultfile.Host) sharedCounter {
	return sharedCounter{"cores", h.Boot + " " + h.CoreSet}
}
func powerCounter(h resultfile.Host) sharedCounter { return sharedCounter{"power", h.Boot} }

// sharers counts the workers that read each counter. Each is charged an even part, so that sums are right.
type sharers map[sharedCounter]int64

func (s sharers) addHost(h resultfile.Host) {
	s[linkCounter(h)]++
	s[coreCounter(h)]++
	s[powerCounter(h)]++
}

func (s sharers) divide(c *resultfile.Counters, h resultfile.Host, disks []resultfile.Disk) {
	c.LinkIn /= s[linkCounter(h)]
	c.LinkOut /= s[linkCounter(h)]
	c.BusySeconds /= float64(s[coreCounter(h)])
	c.Joules /= float64(s[powerCounter(h)])
	for i, disk := range disks {
		d, n := &c.Disks[i], s[diskCounter(disk)]
		d.DeviceRead, d.DeviceWritten, d.BusySeconds = d.DeviceRead/n, d.DeviceWritten/n, d.BusySeconds/float64(n)
	}
}

// learnDisks gives each new disk of a life its place. One that an earlier life had keeps that.
func (u *usage) learnDisks(disks []resultfile.Disk, shared sharers) {
	for _, disk := range disks {
		place := slices.IndexFunc(u.disks, func(d resultfile.Disk) bool { return d.ID == disk.ID })
		if place < 0 {
			place, u.disks = len(u.disks), append(u.disks, disk)
			shared[diskCounter(disk)]++
		}
		u.life.places = append(u.life.places, place)
	}
}

// growth returns what has been counted since the life's last status, which for its first is nothing.
func (u *usage) growth(now resultfile.Counters) resultfile.Counters {
	last := cmp.Or(u.life.last, &now)
	u.life.last = &now
	var grown resultfile.Counters
	grown.Add(now, 1)
	grown.Add(*last, -1)
	disks := make([]meter.DiskCounters, len(u.disks))
	for i, disk := range grown.Disks[:min(len(now.Disks), len(u.life.places))] {
		if i >= len(last.Disks) { // the kernel's counts for a new disk have nothing to start from
			disk.DeviceRead, disk.DeviceWritten, disk.BusySeconds = 0, 0, 0
		}
		disks[u.life.places[i]] = disk
	}
	grown.Disks = disks
	return grown
}

// onStatus books what a worker has used since its last status.
func (l *ledger) onStatus(w *member, s *protocol.Status) {
	u := &w.usage
	w.status = *s
	u.life.setClock(l.now(), s)
	u.learnDisks(s.NewDisks, l.sharers)
	grown := u.growth(s.Counters)
	l.sharers.divide(&grown, w.host, u.disks)
	u.recent.Add(grown, 1)
	if s.Peers != nil {
		u.peers.Add(*s.Peers)
	}
	if s.Stage < 0 || s.Stage >= len(l.stages) {
		return
	}
	if u.stages[s.Stage] == nil {
		u.stages[s.Stage] = &resultfile.Counters{}
	}
	u.stages[s.Stage].Add(grown, 1)
	if !l.stages[s.Stage].Untimed {
		// A worker's clock must not make the timeline grow beyond the job's.
		end := min(s.Counters.Seconds+u.life.behind, l.now())
		u.timeline.add(end-grown.Seconds, end, sampleOf(grown, u.disks, s.Resident))
	}
}

// catchUp books what a life has used since this master last heard of it, which may be all.
func (l *ledger) catchUp(w *member, h *protocol.Holding) {
	life := &w.usage.life
	life.places = nil
	w.usage.learnDisks(h.Disks, l.sharers)
	for _, s := range slices.Backward(h.Statuses) {
		life.setClock(l.now(), &s)
	}
	for _, s := range h.Statuses {
		if life.last == nil || s.Counters.Seconds > life.last.Seconds {
			s.NewDisks = nil
			l.onStatus(w, &s)
		}
	}
}

// addUsage gives a worker of the result its counts inside the clock.
func (l *ledger) addUsage(w *resultfile.Worker, u *usage) {
	w.Disks = slices.Clone(u.disks)
	for index, stage := range l.stages {
		counted := u.stages[index]
		if counted == nil || stage.Untimed {
			continue
		}
		w.Passes = append(w.Passes, resultfile.Pass{Phase: stage.Phase, Counters: *counted})
		for i, disk := range counted.Disks {
			w.Disks[i].Add(disk, 1)
		}
	}
	if len(u.peers.Bytes) > 0 {
		w.Peers = &u.peers
	}
}

// addEnergy adds up what the processors and their memory have used, if every host shows that.
func (l *ledger) addEnergy() {
	var total float64
	for _, w := range l.trial.Workers {
		joules := w.Total().Joules
		if joules <= 0 {
			return
		}
		total += joules
	}
	l.trial.SetEnergy(total, resultfile.RAPL)
}
