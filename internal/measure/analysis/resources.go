package analysis

import (
	"cmp"
	"slices"

	"github.com/aclements/go-moremath/vec"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// kind is a kind of thing that a job can wait for.
type kind int

const (
	disks      kind = iota
	links           // of a host
	paths           // between two hosts, where that is slower than their links
	transports      // dsort's own rate, where that is less than the link's
	fetches         // waits for peers, whatever their reason
	stores          // an object store, where that is slower than the link to it
	quotas          // of CPU time
	cores
	crowding // cores, with what other programs take of them
	threads
	pauses
	kinds
)

// spansPasses reports whether the kind works ahead in the first pass, which never waits for it.
func (k kind) spansPasses() bool { return k == links || k == paths || k == transports || k == fetches }

// part is one thing of a kind.
type part struct {
	workers []int
	device  string
	disk    *disk // if it is one
	// need is the seconds that it had to work in each pass, even at its limit.
	need []float64
	// work is its bytes or CPU seconds, and foreign the share of those that other programs caused.
	work, foreign float64
	reading       float64 // the share of a disk's work that was reads
}

func (p part) total() float64 { return vec.Sum(p.need) }

const (
	// standsOut is how many times the usual time a part must need to be named.
	standsOut = 1.25
	// headerFactor is the most that packets' headers add to the bytes on a link.
	headerFactor = 1.1
)

// newPart returns a part that needs no more than each pass took.
func (c *cluster) newPart(workers []int, need func(pass int) float64) part {
	p := part{workers: workers}
	for i, pass := range c.passes {
		seconds := min(need(i), pass.seconds)
		if !(seconds > 0) {
			seconds = 0
		}
		p.need = append(p.need, seconds)
	}
	return p
}

func (c *cluster) resources() (all [kinds][]part) {
	for _, h := range c.hosts {
		for _, d := range h.disks {
			if p := c.diskPart(h, d); p.work > 0 {
				all[disks] = append(all[disks], p)
			}
		}
		if p := c.storePart(h); p.work > 0 {
			all[stores] = append(all[stores], p)
		}
		all[quotas] = append(all[quotas], c.quotaPart(h))
		if rate := *h.limits.Transport(c.Settings.Transport); !c.hasLink() || standsOut*rate < h.link {
			all[transports] = append(all[transports], c.newPart(h.workers, func(pass int) float64 {
				return over(float64(h.counted[pass].WireIn), rate)
			}))
		}
	}
	allowForWaits(all[disks])
	if c.hasLink() {
		sending := c.sendingRates()
		for _, h := range c.hosts {
			all[links] = append(all[links], c.linkPart(h, sending[h]))
			all[fetches] = append(all[fetches],
				c.newPart(h.workers, func(pass int) float64 { return h.counted[pass].FetchSeconds }))
		}
		all[paths] = c.pathParts(sending)
	}
	all[cores], all[crowding] = c.coreParts()
	all[threads], all[pauses] = c.workerParts()
	return all
}

// diskSeconds returns how long a disk takes to read and write so many bytes. If it has no mixed rate, the two
// take turns. A rate that is unknown costs no time.
func diskSeconds(r resultfile.DiskRates, read, written float64) float64 {
	reading, writing := over(read, r.DiskRead), over(written, r.DiskWrite)
	if r.DiskMixed <= 0 {
		return reading + writing
	}
	// The lesser of the two runs beside as much of the other, and the rest runs alone.
	both := min(read, written)
	return max(2*both/r.DiskMixed+over(read-both, r.DiskRead)+over(written-both, r.DiskWrite), reading, writing)
}

func (d *disk) isProbed() bool { return d.rates.DiskRead > 0 && d.rates.DiskWrite > 0 }

// waited returns how long dsort waited for the device in a pass. Calls that the page cache served are work.
func (d *disk) waited(pass int) float64 {
	c := d.counted[pass]
	read, written := ownBytes(c)
	return c.WaitSeconds * min(2*over(read+written, float64(c.Read+c.Written)), 1)
}

// diskPart goes by the disk's probed rates or, without those, by how long dsort waited for it. The kernel's
// busy time would miss a throttle above the device, and be full for a drive that could take more at once.
func (c *cluster) diskPart(h *host, d *disk) part {
	var total meter.DiskCounters
	p := c.newPart(h.workers, func(pass int) float64 {
		total.Add(d.counted[pass], 1)
		if d.isProbed() {
			return diskSeconds(d.rates, float64(d.counted[pass].DeviceRead), float64(d.counted[pass].DeviceWritten))
		}
		return d.waited(pass)
	})
	ownRead, ownWritten := ownBytes(total)
	p.device, p.disk = d.Path, d
	if ownRead+ownWritten > 0 {
		p.work, p.foreign = ownRead+ownWritten, 1-(ownRead+ownWritten)/float64(total.DeviceRead+total.DeviceWritten)
		p.reading = ownRead / p.work
	}
	return p
}

// allowForWaits finds the disks that have slowed since their probe: for what they had to do, they kept dsort
// waiting far longer than the others did.
func allowForWaits(parts []part) {
	const farLonger = 1.5
	slowness := func(p part) (waited float64) {
		for pass := range p.need {
			waited += p.disk.waited(pass)
		}
		return over(waited, p.total())
	}
	normal := max(usual(parts, slowness), 1)
	for _, p := range parts {
		if slowness(p) >= farLonger*normal {
			for pass := range p.need {
				p.need[pass] = max(p.need[pass], p.disk.waited(pass)/normal)
			}
		}
	}
}

// path is what a host was probed to receive from one other.
type path struct {
	from, to *host
	rate     float64
}

func (c *cluster) paths() (all []path) {
	for _, to := range c.hosts {
		first := len(all)
		for _, probed := range to.limits.Paths {
			from := c.byAddress[probed.From]
			if i := slices.IndexFunc(all[first:], func(p path) bool { return p.from == from }); i >= 0 {
				all[first+i].rate += probed.Rate
			} else if from != nil {
				all = append(all, path{from, to, probed.Rate})
			}
		}
	}
	return all
}

// sendingRates returns the most that each host was probed to send to another.
func (c *cluster) sendingRates() map[*host]float64 {
	best := map[*host]float64{}
	for _, p := range c.paths() {
		best[p.from] = max(best[p.from], p.rate)
	}
	return best
}

// receivingRate returns a link's probed rate or else its stated speed, or zero.
func (h *host) receivingRate() float64 { return cmp.Or(h.link, float64(h.LinkSpeed)/8) }

func (c *cluster) linkPart(h *host, sending float64) part {
	if sending <= 0 || standsOut*sending > h.link {
		sending = h.receivingRate()
	}
	// A file server's bytes pass the link too, and are dsort's.
	servedFiles := slices.ContainsFunc(h.disks, func(d *disk) bool { return !d.Counted && !d.InMemory })
	var own, all float64
	p := c.newPart(h.workers, func(pass int) float64 {
		counted := h.counted[pass]
		ownIn := c.crossing(h)*float64(counted.WireIn) + c.storeOnLink(h, counted.Store.Read)
		ownOut := c.crossing(h)*float64(counted.WireOut) + c.storeOnLink(h, counted.Store.Written)
		in, out := max(ownIn, float64(counted.LinkIn)/headerFactor), max(ownOut, float64(counted.LinkOut)/headerFactor)
		own, all = own+max(ownIn, ownOut), all+max(in, out)
		return max(over(in, h.receivingRate()), over(out, sending))
	})
	p.device, p.work = h.Interface, own
	if !servedFiles && all > 0 {
		p.foreign = 1 - own/all
	}
	return p
}

// received returns the bytes, before the codec, that a host fetched from another, and for how long it did.
func (c *cluster) received(to, from *host) (bytes, seconds float64) {
	for _, receiver := range to.workers {
		peers := cmp.Or(c.Workers[receiver].Peers, &meter.Peers{})
		for _, sender := range from.workers {
			bytes += float64(peers.Bytes.At(sender))
			seconds = max(seconds, float64(peers.Milliseconds.At(sender))/1000)
		}
	}
	return bytes, seconds
}

func (c *cluster) pathParts(sending map[*host]float64) (parts []part) {
	for _, path := range c.paths() {
		if path.rate <= 0 || standsOut*path.rate >= min(path.to.link, sending[path.from]) {
			continue
		}
		bytes, _ := c.received(path.to, path.from)
		p := c.newPart(slices.Concat(path.from.workers, path.to.workers), func(pass int) float64 {
			return bytes * c.wireRatio() / path.rate * c.passes[pass].seconds / c.seconds()
		})
		p.device, p.work = path.to.Interface, bytes
		parts = append(parts, p)
	}
	return parts
}

func (h *host) cpuSeconds() float64 {
	return sum(h.counted, func(c resultfile.Counters) float64 { return c.CPUSeconds })
}

// quotaPart needs nothing on a host without a quota.
func (c *cluster) quotaPart(h *host) part {
	quota := h.quota()
	if h.cpuSeconds() > 1.2*quota*c.seconds() { // so each worker has one of its own
		quota *= float64(len(h.workers))
	}
	p := c.newPart(h.workers, func(pass int) float64 {
		if quota == 0 {
			return 0
		}
		return max(h.counted[pass].CPUSeconds/quota, h.counted[pass].StoppedSeconds)
	})
	p.work = h.cpuSeconds()
	return p
}

// coreParts returns a part for each set of cores, which hosts under one kernel share. The kernel's work for a job
// is not all charged to it, so a little of other programs' time counts as its own.
func (c *cluster) coreParts() (own, crowded []part) {
	// A job that wants the cores gets more of them than wanting, against all but a crowd.
	const kernelsPart, wanting = 0.25, 0.1
	type coreSet struct{ boot, cores string }
	setOf := func(worker int) coreSet {
		h := c.Workers[worker].Host
		return coreSet{cmp.Or(h.Boot, h.Name), h.CoreSet}
	}
	members := map[coreSet][]int{}
	for i := range c.Workers {
		members[setOf(i)] = append(members[setOf(i)], i)
	}
	for i := range c.Workers {
		workers, processors := members[setOf(i)], (&host{Host: c.Workers[i].Host}).processors()
		if workers[0] != i {
			continue
		}
		used := func(pass int) (job, all float64) {
			job = sum(workers, func(w int) float64 { return c.counted[w][pass].CPUSeconds })
			return job, max(job, sum(workers, func(w int) float64 { return c.counted[w][pass].BusySeconds }))
		}
		var work, busy float64
		mine := c.newPart(workers, func(pass int) float64 {
			job, all := used(pass)
			work, busy = work+job, busy+all
			if all-job <= kernelsPart*all {
				job = all
			}
			return job / processors
		})
		everyones := c.newPart(workers, func(pass int) float64 {
			job, all := used(pass)
			if job < wanting*all {
				return job / processors
			}
			return all / processors
		})
		mine.work, everyones.work, everyones.foreign = work, work, 1-over(work, busy)
		own, crowded = append(own, mine), append(crowded, everyones)
	}
	return own, crowded
}

// workerParts returns each worker's threads, which the shuffle's work is not kept to, and the time that it was stopped.
func (c *cluster) workerParts() (threaded, paused []part) {
	shuffling := c.shuffleShare()
	for i, w := range c.Workers {
		p := c.newPart([]int{i}, func(pass int) float64 {
			return over((1-shuffling)*c.counted[i][pass].CPUSeconds, float64(cmp.Or(w.Threads, c.Settings.Threads)))
		})
		p.work = sum(c.counted[i], func(c resultfile.Counters) float64 { return c.CPUSeconds })
		threaded = append(threaded, p)
		paused = append(paused, c.newPart([]int{i}, func(pass int) float64 {
			if c.hostOf[i].quota() > 0 {
				return 0
			}
			return c.counted[i][pass].StoppedSeconds
		}))
	}
	return threaded, paused
}

func (c *cluster) cpuSeconds() float64 { return sum(c.hosts, (*host).cpuSeconds) }

func (c *cluster) codecShare() float64 { return min(over(c.Shuffle.CodecSeconds, c.cpuSeconds()), 1) }

// shuffleShare returns the share of the CPU time that went into the transport and the codec. That is known apart
// only for the last pass, and what crossed before is taken to have cost as much for each byte.
func (c *cluster) shuffleShare() float64 {
	var late, all float64
	for _, h := range c.hosts {
		for pass, counted := range h.counted {
			all += float64(counted.WireIn)
			if pass == len(c.passes)-1 {
				late += float64(counted.WireIn)
			}
		}
	}
	const mostEarly = 4
	seconds := c.Phase(resultfile.Shuffled).CPUSeconds * min(over(all, late), mostEarly)
	return min(max(over(seconds, c.cpuSeconds()), c.codecShare()), 1)
}
