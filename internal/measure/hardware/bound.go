package hardware

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// shortestPass is in seconds. The rates of a shorter pass depend mostly on when its counts were taken.
	shortestPass = 0.1
	// noticeable is the factor by which a job must beat a probed rate for the report to mention it.
	noticeable = 1.02
	// refuting is the factor by which a job must beat a probed rate to show that it was no limit. Anything less is
	// within the probe's noise.
	refuting = 1.1
)

// refutedRates says which of a disk's probed rates a job has refuted.
type refutedRates struct{ reading, writing, mixed bool }

func (r *refutedRates) add(other refutedRates) {
	r.reading = r.reading || other.reading
	r.writing = r.writing || other.writing
	r.mixed = r.mixed || other.mixed
}

// raise lifts each of a node's limits to the best rate that the job reached in any pass. A part whose probe
// the job has refuted is marked, since any job is at 100% of its own rate, however much more the part could do.
func (c *Cluster) raise(n *Node) {
	lift := func(limit string, rate *float64, bytes func(pass int) float64) (isRefuted bool) {
		probed := *rate
		if probed > 0 {
			*rate = max(probed, c.bestRate(bytes))
		}
		if *rate > noticeable*probed {
			limit += c.On(n.Workers)
			c.Raised = append(c.Raised, resultfile.Raise{Limit: limit, Probed: probed, Reached: *rate})
		}
		return *rate > refuting*probed
	}
	over := func(drives []*Drive, bytes func(meter.DiskCounters) int64) func(int) float64 {
		return func(pass int) float64 {
			return calc.Sum(drives, func(d *Drive) float64 { return float64(bytes(d.counted[pass])) })
		}
	}
	liftDisks := func(name string, rates *resultfile.DiskRates, drives ...*Drive) (refuted refutedRates) {
		read := over(drives, func(c meter.DiskCounters) int64 { return min(c.DeviceRead, c.Read) })
		written := over(drives, func(c meter.DiskCounters) int64 { return min(c.DeviceWritten, c.Written) })
		refuted.reading = lift("reading "+name, &rates.DiskRead, read)
		refuted.writing = lift("writing "+name, &rates.DiskWrite, written)
		refuted.mixed = lift("reading and writing "+name, &rates.DiskMixed, func(pass int) float64 {
			return 2 * min(read(pass), written(pass))
		})
		return refuted
	}
	var each resultfile.DiskRates
	for _, d := range n.Drives {
		refuted := liftDisks(DiskName(d.Path), &d.Rates, d)
		d.Underrated = refuted != refutedRates{}
		n.disksUnderrated.add(refuted)
		each.Add(d.Rates)
	}
	whole := &n.Limits.DiskRates
	whole.DiskRead = max(whole.DiskRead, each.DiskRead)
	whole.DiskWrite = max(whole.DiskWrite, each.DiskWrite)
	whole.DiskMixed = max(whole.DiskMixed, each.DiskMixed)
	// The node's rates are the only check of a drive that was not probed itself.
	refuted := liftDisks("the disks", whole, n.Drives...)
	if slices.ContainsFunc(n.Drives, func(d *Drive) bool { return !d.IsProbed() }) {
		n.disksUnderrated.add(refuted)
	}
	lift("copying in memory", &n.Limits.Memory, over(n.Drives, readBytes))
	lift("copying in the cache", &n.Limits.CacheCopy, over(n.Drives, writtenBytes))
	inGets := lift("reading the store", &n.Limits.StoreGet, func(pass int) float64 {
		return float64(n.Counted[pass].Store.Read)
	})
	inPuts := lift("writing to the store", &n.Limits.StorePut, func(pass int) float64 {
		return float64(n.Counted[pass].Store.Written)
	})
	n.storeUnderrated = inGets || inPuts
	if c.HasLink() {
		isRefuted := lift("the link", &n.link, func(pass int) float64 {
			in, _ := c.linkBytes(n, pass)
			return in
		})
		// A link that has carried most of its physical speed has shown its limit, whatever held the probe back.
		isNearPhysical := n.PhysicalSpeed > 0 && StandsOut*n.link >= n.physicalRate()
		n.linkUnderrated = (isRefuted || n.Limits.LinkCPUBound) && !isNearPhysical
	}
}

// bestRate returns the most bytes per second of any pass.
func (c *Cluster) bestRate(bytes func(pass int) float64) (best float64) {
	for i, p := range c.Passes {
		if p.Seconds >= shortestPass {
			best = max(best, bytes(i)/p.Seconds)
		}
	}
	return best
}

func readBytes(c meter.DiskCounters) int64    { return c.Read }
func writtenBytes(c meter.DiskCounters) int64 { return c.Written }

// Bound is the least time that the probed hardware allows a sort.
type Bound struct {
	Seconds float64 // zero if the hardware was not probed
	// InMemory says that some of the input, the runs or the output was not seen to reach a device.
	InMemory bool
	// LimitUnknown says that a part which the probe underrated has set Seconds, so the true bound may be lower.
	LimitUnknown bool
}

// need is the least seconds for which one node's disks, or its link, must work.
type need struct {
	seconds      float64
	isUnderrated bool
}

// Bound returns the sort's bound. No output can be written before all input is read, and the records that belong on
// other hosts must cross the link, and any uplink on their way. The typical node sets the bound, so that a slow one
// shows as lost time. A node's disks are charged an even share of the records, so that uneven input does too.
func (c *Cluster) Bound() (b Bound) {
	if !c.Settings.IsSort() || c.Records <= 0 {
		return Bound{}
	}
	var onDisks, onLinks []need
	recordBytes := float64(c.Bytes) / float64(c.Records)
	b.InMemory = c.evidence.Lack() != ""
	for _, n := range c.Nodes {
		fraction := float64(len(n.Workers)) / float64(len(c.Workers))
		even := fraction * float64(c.Records)
		in := recordBytes * min(c.RecordsIn(n.Workers), even)
		out := recordBytes * min(c.RecordsOut(n.Workers), even)
		if !c.Settings.IsDsort() { // the bound is the same wherever another sorter puts its output
			out = in
		}
		reading, writing := c.readingRate(n, in), c.writingRate(n, out)
		if reading.rate <= 0 || writing.rate <= 0 {
			return Bound{}
		}
		share := recordBytes * even
		isUnderrated := reading.isUnderrated || writing.isUnderrated
		onDisks = append(onDisks, need{share/reading.rate + share/writing.rate, isUnderrated})
		b.InMemory = b.InMemory || reading.inMemory || writing.inMemory
		if c.HasLink() {
			crossing := min(in, out) * (1 - fraction) * c.WireRatio()
			// A store's input fills the link one way before the output fills it the other, and the shuffle needs both.
			crossing += min(c.storeOnLink(n, n.stored().Read), in) + min(c.storeOnLink(n, n.stored().Written), out)
			onLinks = append(onLinks, need{calc.Ratio(crossing, n.link), n.linkUnderrated})
		}
	}
	proven := calc.Max(c.Racks(), func(r Rack) float64 {
		return float64(c.Bytes) * c.WireRatio() * CrossingShare(len(r.Workers), len(c.Workers)) / r.Rate
	})
	b.Seconds = proven
	for _, needs := range [][]need{onDisks, onLinks} {
		seconds := func(n need) float64 { return n.seconds }
		b.Seconds = max(b.Seconds, calc.Usual(needs, seconds))
		proven = max(proven, calc.Usual(calc.Filter(needs, func(n need) bool { return !n.isUnderrated }), seconds))
	}
	b.Seconds = max(min(b.Seconds, c.Seconds), 0)
	b.LimitUnknown = refuting*proven < b.Seconds
	if !b.LimitUnknown { // a rate that only the job has shown must not raise its share
		b.Seconds = min(b.Seconds, proven)
	}
	return b
}

// RecordsIn adds up the input records of some workers.
func (c *Cluster) RecordsIn(workers []int) float64 {
	return calc.Sum(workers, func(i int) float64 { return float64(c.Workers[i].RecordsIn) })
}

// RecordsOut adds up the output records of some workers.
func (c *Cluster) RecordsOut(workers []int) float64 {
	return calc.Sum(workers, func(i int) float64 { return float64(c.Workers[i].RecordsOut) })
}

// storageRate is in bytes per second. inMemory says that it is memory's rate, and not a device's or a store's.
type storageRate struct {
	rate                   float64
	inMemory, isUnderrated bool
}

// readingRate returns how fast a node can read so many bytes of input: from a store, its disks or the page cache.
func (c *Cluster) readingRate(n *Node, bytes float64) storageRate {
	switch {
	case bytes > 0 && float64(n.stored().Read) >= bytes/2:
		return storageRate{rate: n.Limits.StoreGet, isUnderrated: n.storeUnderrated}
	case c.evidence.MissedCache():
		rate := func(r resultfile.DiskRates) float64 { return r.DiskRead }
		return storageRate{
			c.diskRate(n, resultfile.Sort, readBytes, rate), n.Limits.NoDevice, n.disksUnderrated.reading,
		}
	}
	return storageRate{rate: n.Limits.Memory, inMemory: true}
}

// writingRate returns how fast a node can write so many bytes of output: to a store, its disks or the page cache.
func (c *Cluster) writingRate(n *Node, bytes float64) storageRate {
	switch {
	case bytes > 0 && float64(n.stored().Written) >= bytes/2:
		return storageRate{rate: n.Limits.StorePut, isUnderrated: n.storeUnderrated}
	case c.evidence.Flushed:
		rate := func(r resultfile.DiskRates) float64 { return r.DiskWrite }
		return storageRate{
			c.diskRate(n, resultfile.Merge, writtenBytes, rate), n.Limits.NoDevice, n.disksUnderrated.writing,
		}
	}
	return storageRate{rate: n.Limits.CacheCopy, inMemory: true}
}

// diskRate adds up a rate of the disks that moved bytes in a phase, which leaves out idle disks for runs. A disk that
// was not probed, as that of --input may be, counts with the rate that it showed.
func (c *Cluster) diskRate(
	n *Node, phase resultfile.PhaseName, bytes func(meter.DiskCounters) int64, rate func(resultfile.DiskRates) float64,
) float64 {
	if rate(n.Limits.DiskRates) <= 0 {
		return 0
	}
	if !c.Settings.IsDsort() { // another sorter was offered all the disks, whichever it has used
		return rate(n.Limits.DiskRates)
	}
	total := calc.Sum(n.Drives, func(d *Drive) float64 {
		counted := d.counted[max(c.PassIndex(phase), 0)]
		if d.IsProbed() && bytes(counted) != 0 {
			return rate(d.Rates)
		}
		return calc.Ratio(float64(bytes(counted)), counted.WaitSeconds)
	})
	return cmp.Or(total, rate(n.Limits.DiskRates))
}
