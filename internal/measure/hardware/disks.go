package hardware

import (
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// DiskName puts a disk into words, given its directory.
func DiskName(path string) string {
	switch path {
	case "":
		return "the disk"
	case ".":
		return "the disk of the working directory"
	}
	return "the disk of " + path
}

// DisksEach returns how many disks a worker of the trial usually wrote to, which is one if the file does not say.
func DisksEach(t *resultfile.Trial) int {
	return max(int(calc.Usual(t.Workers, func(w resultfile.Worker) float64 {
		return float64(len(calc.Filter(w.Disks, func(d resultfile.Disk) bool { return d.Written > 0 })))
	})), 1)
}

// DiskSeconds returns how long a disk takes to read and write so many bytes. If the disk has no mixed rate, reads and
// writes take turns. A rate that is unknown costs no time.
func DiskSeconds(r resultfile.DiskRates, read, written float64) float64 {
	reading, writing := calc.Ratio(read, r.DiskRead), calc.Ratio(written, r.DiskWrite)
	if r.DiskMixed <= 0 {
		return reading + writing
	}
	// Equal amounts are read and written together at the mixed rate, and the rest moves alone.
	both := min(read, written)
	alone := calc.Ratio(read-both, r.DiskRead) + calc.Ratio(written-both, r.DiskWrite)
	return max(2*both/r.DiskMixed+alone, reading, writing)
}

// Disks returns the node's drives that are not in memory.
func (n *Node) Disks() []*Drive {
	return calc.Filter(n.Drives, func(d *Drive) bool { return !d.InMemory })
}

// IsProbed reports whether the drive's rates are known.
func (d *Drive) IsProbed() bool { return d.Rates.DiskRead > 0 && d.Rates.DiskWrite > 0 }

// isUncounted reports whether the drive has a device that the kernel does not count, as a file server has.
func (d *Drive) isUncounted() bool { return !d.Counted && !d.InMemory }

// estimateTraffic fills in the device counts of the drives that the kernel does not count.
func (c *Cluster) estimateTraffic(n *Node) {
	for _, d := range calc.Filter(n.Drives, (*Drive).isUncounted) {
		for pass, p := range c.Passes {
			counted := &d.counted[pass]
			counted.DeviceRead, counted.DeviceWritten = c.evidence.Reached(p.Phase, counted.Read, counted.Written)
		}
	}
}

// ownBytes returns those of dsort's bytes that passed the device. The device's counts include other programs' bytes.
func ownBytes(c meter.DiskCounters) (read, written float64) {
	return float64(min(c.DeviceRead, c.Read)), float64(min(c.DeviceWritten, c.Written))
}

// OwnBytes returns those of dsort's bytes that passed the drive's device in a pass.
func (d *Drive) OwnBytes(pass int) (read, written float64) { return ownBytes(d.counted[pass]) }

// Waited returns how long dsort waited for the drive's device in a pass. A call that the page cache served was CPU
// work, and not a wait.
func (d *Drive) Waited(pass int) float64 {
	c := d.counted[pass]
	read, written := ownBytes(c)
	return c.WaitSeconds * min(2*calc.Ratio(read+written, float64(c.Read+c.Written)), 1)
}

// DiskPart takes a drive's need from its probed rates or, without those, from how long dsort waited for it. The
// kernel's busy time would miss a throttle above the device, and would be full for a drive that could take more.
func (c *Cluster) DiskPart(n *Node, d *Drive) Part {
	var total meter.DiskCounters
	p := c.newPart(n.Workers, func(pass int) float64 {
		total.Add(d.counted[pass], 1)
		atRates := DiskSeconds(d.Rates, float64(d.counted[pass].DeviceRead), float64(d.counted[pass].DeviceWritten))
		switch {
		case !d.IsProbed():
			return d.Waited(pass)
		case d.Underrated: // it needed no more than at the best rates seen, and perhaps far less
			return min(atRates, d.Waited(pass))
		}
		return atRates
	})
	p.Device = d.Path
	p.Drive = d
	if read, written := ownBytes(total); read+written > 0 {
		p.Work = read + written
		p.Foreign = 1 - p.Work/float64(total.DeviceRead+total.DeviceWritten)
		p.Reading = read / p.Work
	}
	return p
}

// Slowness returns how many times as long dsort waited for a disk as the disk needed at its probed rates.
func (p Part) Slowness() float64 { return calc.Ratio(p.Waited(), p.Total()) }

// Waited returns how long dsort waited for a disk in all passes.
func (p Part) Waited() (seconds float64) {
	for pass := range p.Need {
		seconds += p.Drive.Waited(pass)
	}
	return seconds
}

// allowForWaits raises the need of each disk that has slowed since its probe. For the work that it had, such a disk
// kept dsort waiting far longer than the other disks did.
func allowForWaits(disks []Part) {
	const farLonger = 1.5
	normal := max(calc.Usual(disks, Part.Slowness), 1)
	for _, p := range disks {
		if p.Slowness() >= farLonger*normal {
			for pass := range p.Need {
				p.Need[pass] = max(p.Need[pass], p.Drive.Waited(pass)/normal)
			}
		}
	}
}
