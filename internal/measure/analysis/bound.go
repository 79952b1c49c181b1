package analysis

import (
	"cmp"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// shortestPass is in seconds. The rates of a shorter one say more about when its counts were taken.
	shortestPass = 0.1
	// noticeable is how many times its probed rate a job must reach for that to be worth a word.
	noticeable = 1.02
)

// Raise is a limit that the job beat. The job's rate then counts as the limit.
type Raise struct {
	Limit           string // in words
	Probed, Reached float64
}

// raise lifts each of a host's limits to the best rate of any pass.
func (c *cluster) raise(h *host) {
	lift := func(limit string, rate *float64, bytes func(pass int) float64) {
		probed := *rate
		for i, p := range c.passes {
			if probed > 0 && p.seconds >= shortestPass {
				*rate = max(*rate, bytes(i)/p.seconds)
			}
		}
		if *rate > noticeable*probed {
			c.raised = append(c.raised, Raise{limit + c.on(h.workers), probed, *rate})
		}
	}
	liftDisks := func(name string, rates *resultfile.DiskRates, disks ...*disk) {
		moved := func(reading, writing float64) func(int) float64 {
			return func(pass int) float64 {
				return sum(disks, func(d *disk) float64 {
					read, written := ownBytes(d.counted[pass])
					return reading*read + writing*written
				})
			}
		}
		lift("reading "+name, &rates.DiskRead, moved(1, 0))
		lift("writing "+name, &rates.DiskWrite, moved(0, 1))
		lift("reading and writing "+name, &rates.DiskMixed, func(pass int) float64 {
			return 2 * min(moved(1, 0)(pass), moved(0, 1)(pass))
		})
	}
	var each resultfile.DiskRates
	for _, d := range h.disks {
		liftDisks(diskName(d.Path), &d.rates, d)
		each.Add(d.rates)
	}
	whole := &h.limits.DiskRates
	whole.DiskRead, whole.DiskWrite = max(whole.DiskRead, each.DiskRead), max(whole.DiskWrite, each.DiskWrite)
	whole.DiskMixed = max(whole.DiskMixed, each.DiskMixed)
	liftDisks("the disks", whole, h.disks...)
	all := func(bytes func(meter.DiskCounters) int64) func(int) float64 {
		return func(pass int) float64 {
			return sum(h.disks, func(d *disk) float64 { return float64(bytes(d.counted[pass])) })
		}
	}
	lift("copying in memory", &h.limits.Memory, all(func(c meter.DiskCounters) int64 { return c.Read }))
	lift("copying in the cache", &h.limits.CacheCopy, all(func(c meter.DiskCounters) int64 { return c.Written }))
	lift("reading the store", &h.limits.StoreGet, func(pass int) float64 { return float64(h.counted[pass].Store.Read) })
	lift("writing to the store", &h.limits.StorePut, func(pass int) float64 {
		return float64(h.counted[pass].Store.Written)
	})
	if c.hasLink() {
		lift("the link", &h.link, func(pass int) float64 {
			return c.crossing(h)*float64(h.counted[pass].WireIn) + c.storeOnLink(h, h.counted[pass].Store.Read)
		})
	}
}

// bound returns the least seconds that the probed hardware allows a sort, or zero if that is not known. No output
// can be written before all input is read, and the share that belongs elsewhere must cross the link.
//
// A host is charged no more than an even share, so that uneven input shows as lost time. inMemory says that on some
// host memory stood in for a disk.
func (c *cluster) bound() (seconds float64, inMemory bool) {
	if !c.Settings.IsSort() || c.Records <= 0 {
		return 0, false
	}
	size, even := float64(c.Bytes)/float64(c.Records), float64(c.Records)/float64(len(c.Workers))
	for _, h := range c.hosts {
		share := func(records func(resultfile.Worker) int64) float64 {
			own := sum(h.workers, func(i int) float64 { return float64(records(c.Workers[i])) })
			return size * min(own, even*float64(len(h.workers)))
		}
		in, out := share(recordsIn), share(recordsOut)
		reading, writing := c.storageRates(h, in, out)
		if reading.rate <= 0 || writing.rate <= 0 {
			return 0, false
		}
		seconds = max(seconds, in/reading.rate+out/writing.rate)
		inMemory = inMemory || reading.inMemory || writing.inMemory
		if c.hasLink() {
			crossing := min(in, out) * (1 - float64(len(h.workers))/float64(len(c.Workers))) * c.wireRatio()
			// A store's input fills the link one way before the output fills it the other, and the shuffle needs both.
			crossing += min(c.storeOnLink(h, h.stored().Read), in) + min(c.storeOnLink(h, h.stored().Written), out)
			seconds = max(seconds, over(crossing, h.link))
		}
	}
	return max(min(seconds, c.Seconds), 0), inMemory || c.DeviceEvidence().Lack() != ""
}

func recordsIn(w resultfile.Worker) int64  { return w.RecordsIn }
func recordsOut(w resultfile.Worker) int64 { return w.RecordsOut }

// storageRate is in bytes per second. inMemory says that it is no device's.
type storageRate struct {
	rate     float64
	inMemory bool
}

// storageRates returns how fast a host can read its input and write its output: at its disks' rates, or at its
// memory's where the page cache stood in for them.
func (c *cluster) storageRates(h *host, in, out float64) (reading, writing storageRate) {
	var read, written float64
	for _, d := range h.disks {
		for _, counted := range d.counted {
			r, w := ownBytes(counted)
			read, written = read+r, written+w
		}
	}
	reading = storageRate{h.limits.Memory, true}
	writing = storageRate{h.limits.CacheCopy, true}
	if c.Settings.Cold || read >= in/2 {
		reading.inMemory = h.limits.NoDevice
		reading.rate = h.rateOf(max(c.passIndex(resultfile.Sort), 0),
			func(c meter.DiskCounters) int64 { return c.Read },
			func(r resultfile.DiskRates) float64 { return r.DiskRead })
	}
	if c.Settings.Cold || c.Settings.Sync || written >= out/2 {
		writing.inMemory = h.limits.NoDevice
		writing.rate = h.rateOf(max(c.passIndex(resultfile.Merge), 0),
			func(c meter.DiskCounters) int64 { return c.Written },
			func(r resultfile.DiskRates) float64 { return r.DiskWrite })
	}
	if float64(h.stored().Read) >= in/2 && in > 0 {
		reading = storageRate{rate: h.limits.StoreGet}
	}
	if float64(h.stored().Written) >= out/2 && out > 0 {
		writing = storageRate{rate: h.limits.StorePut}
	}
	return reading, writing
}

// rateOf adds up a rate of the disks that had bytes in a pass, which leaves out idle ones for runs. A disk that was
// not probed, as that of --input may be, counts with the rate that it showed.
func (h *host) rateOf(
	pass int, bytes func(meter.DiskCounters) int64, rate func(resultfile.DiskRates) float64,
) float64 {
	if rate(h.limits.DiskRates) <= 0 {
		return 0
	}
	total := sum(h.disks, func(d *disk) float64 {
		switch {
		case bytes(d.counted[pass]) == 0:
			return 0
		case d.isProbed():
			return rate(d.rates)
		}
		return over(float64(bytes(d.counted[pass])), d.counted[pass].WaitSeconds)
	})
	return cmp.Or(total, rate(h.limits.DiskRates))
}

// wireRatio returns the bytes on the wire for each byte of the shuffle.
func (c *cluster) wireRatio() float64 {
	if c.Shuffle.Bytes <= 0 {
		return 1
	}
	return min(float64(c.Shuffle.WireBytes)/float64(c.Shuffle.Bytes), 1)
}
