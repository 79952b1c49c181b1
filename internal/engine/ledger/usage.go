package ledger

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// Worker is the account of one worker, over all its incarnations.
type Worker struct {
	Name   string
	Host   resultfile.Host
	Budget mem.Budget
	// Incarnations counts how often the worker has joined, other than to greet a new master.
	Incarnations int

	retries  int
	disks    []resultfile.Disk
	stages   map[int]*resultfile.Counters
	peers    meter.Peers
	timeline timeline
	// recent is what the worker has used since the last snapshot.
	recent resultfile.Counters

	current incarnation
	earlier []Reading // the last reading of each earlier incarnation
}

// Reading is what an incarnation of a worker has used so far. See protocol.Status.
type Reading struct {
	Usage    meter.Usage
	Shuffle  resultfile.Shuffle
	Resident int64
	Counters resultfile.Counters
	Stage    int
	NewDisks []resultfile.Disk
	Peers    *meter.Peers
}

// incarnation is what it takes to interpret the readings of one incarnation.
type incarnation struct {
	last    Reading
	hasLast bool
	// places has the index in Worker.disks of each of the incarnation's disks.
	places []int
	// behind is how far the incarnation's clock is behind the job's. The quickest message tells that best.
	behind   float64
	hasClock bool
}

// AddWorker opens the account of the job's next worker.
func (l *Ledger) AddWorker(name string, host resultfile.Host, budget mem.Budget) *Worker {
	l.sharers[linkCounter(host)]++
	l.sharers[coreCounter(host)]++
	l.sharers[powerCounter(host)]++
	w := &Worker{
		Name: name, Host: host, Budget: budget,
		stages: map[int]*resultfile.Counters{}, timeline: newTimeline(max(l.Trial.Settings.Workers, 1)),
	}
	l.workers = append(l.workers, w)
	return w
}

// Restart says that the next readings come from a new incarnation, whose counters start afresh.
func (w *Worker) Restart() {
	w.earlier = append(w.earlier, w.current.last)
	w.current = incarnation{}
}

func (c *incarnation) setClock(now float64, r Reading) {
	if behind := now - r.Counters.Seconds; !c.hasClock || behind < c.behind {
		c.behind = behind
		c.hasClock = true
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

// sharers counts the workers that read each counter. Each worker is charged an even part, so sums are right.
type sharers map[sharedCounter]int64

func (s sharers) divide(c *resultfile.Counters, h resultfile.Host, disks []resultfile.Disk) {
	c.LinkIn /= s[linkCounter(h)]
	c.LinkOut /= s[linkCounter(h)]
	c.BusySeconds /= float64(s[coreCounter(h)])
	c.Joules /= float64(s[powerCounter(h)])
	for i, disk := range disks {
		n := s[diskCounter(disk)]
		c.Disks[i].DeviceRead /= n
		c.Disks[i].DeviceWritten /= n
		c.Disks[i].BusySeconds /= float64(n)
	}
}

// learnDisks gives each new disk of an incarnation its place. A disk that an earlier incarnation had keeps its place.
func (w *Worker) learnDisks(disks []resultfile.Disk, shared sharers) {
	for _, disk := range disks {
		place := slices.IndexFunc(w.disks, func(d resultfile.Disk) bool { return d.ID == disk.ID })
		if place < 0 {
			place = len(w.disks)
			w.disks = append(w.disks, disk)
			shared[diskCounter(disk)]++
		}
		w.current.places = append(w.current.places, place)
	}
}

// growth returns what has been counted since the incarnation's last reading. For its first reading that is nothing.
func (w *Worker) growth(now resultfile.Counters) resultfile.Counters {
	last := now
	if w.current.hasLast {
		last = w.current.last.Counters
	}
	var grown resultfile.Counters
	grown.Add(now, 1)
	grown.Add(last, -1)
	disks := make([]meter.DiskCounters, len(w.disks))
	for i, disk := range grown.Disks[:min(len(now.Disks), len(w.current.places))] {
		if i >= len(last.Disks) { // the kernel's counts for a new disk have nothing to start from
			disk.DeviceRead = 0
			disk.DeviceWritten = 0
			disk.BusySeconds = 0
		}
		disks[w.current.places[i]] = disk
	}
	grown.Disks = disks
	return grown
}

// Read books what a worker has used since its last reading.
func (l *Ledger) Read(w *Worker, r Reading) {
	w.current.setClock(l.Now(), r)
	w.learnDisks(r.NewDisks, l.sharers)
	grown := w.growth(r.Counters)
	w.current.last = r
	w.current.hasLast = true
	l.sharers.divide(&grown, w.Host, w.disks)
	w.recent.Add(grown, 1)
	if r.Peers != nil {
		w.peers.Add(*r.Peers)
	}
	if r.Stage < 0 || r.Stage >= len(l.stages) {
		return
	}
	if w.stages[r.Stage] == nil {
		w.stages[r.Stage] = &resultfile.Counters{}
	}
	w.stages[r.Stage].Add(grown, 1)
	if !l.stages[r.Stage].Untimed {
		// A worker's clock must not make the timeline longer than the job.
		end := min(r.Counters.Seconds+w.current.behind, l.Now())
		w.timeline.add(end-grown.Seconds, end, sampleOf(grown, w.disks, r.Resident))
	}
}

// CatchUp books the readings that an incarnation has taken since this master last heard from it, which may be all of
// them. It is given all the incarnation's disks.
func (l *Ledger) CatchUp(w *Worker, disks []resultfile.Disk, readings []Reading) {
	w.current.places = nil
	w.learnDisks(disks, l.sharers)
	for _, r := range readings {
		w.current.setClock(l.Now(), r)
	}
	for _, r := range readings {
		if !w.current.hasLast || r.Counters.Seconds > w.current.last.Counters.Seconds {
			r.NewDisks = nil
			l.Read(w, r)
		}
	}
}

// describe returns a worker without its counts.
func (w *Worker) describe() resultfile.Worker {
	return resultfile.Worker{
		Name: w.Name, Memory: w.Budget.Memory, Threads: w.Budget.UsableThreads(), Host: w.Host,
		Retries: w.retries, Restarts: max(w.Incarnations-1, 0), Disks: slices.Clone(w.disks),
	}
}

// Snapshot returns the worker with a single pass, which is one second at its rates since the last snapshot.
func (w *Worker) Snapshot(phase resultfile.PhaseName) resultfile.Worker {
	second := resultfile.Pass{Phase: phase}
	if w.recent.Seconds > 0 {
		second.Add(w.recent, 1/w.recent.Seconds)
	}
	w.recent = resultfile.Counters{}
	snapshot := w.describe()
	snapshot.Usage = w.current.last.Usage
	snapshot.Passes = []resultfile.Pass{second}
	return snapshot
}

// addTotalsOf adds a worker to the trial. Its passes have only what was counted while the clock ran.
func (l *Ledger) addTotalsOf(account *Worker) {
	t := &l.Trial
	w := account.describe()
	for index, stage := range l.stages {
		counted := account.stages[index]
		if counted == nil || stage.Untimed {
			continue
		}
		w.Passes = append(w.Passes, resultfile.Pass{Phase: stage.Phase, Counters: *counted})
		for i, disk := range counted.Disks {
			w.Disks[i].Add(disk, 1)
		}
	}
	if len(account.peers.Bytes) > 0 {
		w.Peers = &account.peers
	}
	t.Store.Add(w.Total().Store, 1)
	t.Settings.InStore = t.Settings.InStore || t.Store.Read+t.Store.Written > 0
	for _, r := range append(account.earlier, account.current.last) {
		w.PeakRSS = max(w.PeakRSS, r.Usage.PeakRSS)
		w.CPUSeconds += r.Usage.CPUSeconds
		w.DiskReadBytes += r.Usage.DiskReadBytes
		w.DiskWriteBytes += r.Usage.DiskWriteBytes
		w.WireInBytes += r.Usage.WireInBytes
		w.WireOutBytes += r.Usage.WireOutBytes
		w.LostPackets += r.Usage.LostPackets
		w.DroppedPackets += r.Usage.DroppedPackets
		t.Shuffle.Bytes += r.Shuffle.Bytes
		t.Shuffle.WireBytes += r.Shuffle.WireBytes
		t.Shuffle.CodecBytes += r.Shuffle.CodecBytes
		t.Shuffle.SendfileBytes += r.Shuffle.SendfileBytes
		t.Shuffle.CodecSeconds += r.Shuffle.CodecSeconds
	}
	t.Settings.Memory = min(cmp.Or(t.Settings.Memory, w.Memory), w.Memory)
	t.Settings.Threads = min(cmp.Or(t.Settings.Threads, w.Threads), w.Threads)
	t.Workers = append(t.Workers, w)
}

// addEnergy adds up what the processors and their memory have used, if every host shows that.
func (l *Ledger) addEnergy() {
	var total float64
	for _, w := range l.Trial.Workers {
		joules := w.Total().Joules
		if joules <= 0 {
			return
		}
		total += joules
	}
	l.Trial.SetEnergy(total, resultfile.RAPL)
}
