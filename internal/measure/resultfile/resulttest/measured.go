package resulttest

import (
	"fmt"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Measured returns a Trial with the counts that workers take, and with its runs in memory. Each host has two disks
// that read 130 MB/s and write 90, which are the limit in both passes, 16 cores and a link of 1,100 MB/s.
func Measured(workers int) resultfile.Trial {
	const share = 1_000_000_000
	t := Trial(workers)
	t.Settings.Memory = 8e9
	t.Settings.Threads = 16
	t.Step = 1
	SetWork(&t, resultfile.Sort, resultfile.Work{Bytes: share, ReadBytes: share, CPUSeconds: 7})
	SetWork(&t, resultfile.Merge, resultfile.Work{Bytes: share, WriteBytes: share, CPUSeconds: 8})
	for i := range t.Workers {
		w := &t.Workers[i]
		w.Memory = 8e9
		w.Threads = 16
		w.Host.Cores = 16
		w.Host.Processors = 16
		w.Host.Address = fmt.Sprintf("10.0.%d.%d", i/256, i%256)
		w.Host.Boot = fmt.Sprint("boot", i)
		w.Limits.DiskRates = resultfile.DiskRates{}
		w.Limits.QUIC = 1000e6
		for _, path := range []string{"/data/a", "/data/b"} {
			rates := resultfile.DiskRates{DiskRead: 130e6, DiskWrite: 90e6, DiskMixed: 110e6}
			w.Disks = append(w.Disks, resultfile.Disk{Path: path, ID: w.Host.Boot + path, Counted: true})
			w.Limits.Disks = append(w.Limits.Disks,
				resultfile.DiskLimits{Path: path, ID: w.Host.Boot + path, DiskRates: rates})
			w.Limits.Add(rates)
		}
		reading := meter.DiskCounters{Read: share / 2, DeviceRead: share / 2, WaitSeconds: 3.9}
		writing := meter.DiskCounters{Written: share / 2, DeviceWritten: share / 2, WaitSeconds: 5.6}
		w.Passes = []resultfile.Pass{
			{Phase: resultfile.Sort, Counters: resultfile.Counters{
				Seconds: 4, CPUSeconds: 7, BusySeconds: 7.5, Disks: []meter.DiskCounters{reading, reading},
			}},
			{Phase: resultfile.Merge, Counters: resultfile.Counters{
				Seconds: 5.8, CPUSeconds: 10, BusySeconds: 11, WireIn: w.WireInBytes, WireOut: w.WireOutBytes,
				FetchSeconds: 1, Disks: []meter.DiskCounters{writing, writing},
			}},
		}
		w.Timeline = &resultfile.Timeline{}
		for step := range int64(10) {
			l := w.Timeline
			sorting := min(max(4-step, 0), 1)
			l.DiskRead = append(l.DiskRead, sorting*250_000)
			l.DiskWritten = append(l.DiskWritten, (1-sorting)*166_667)
			l.LinkIn = append(l.LinkIn, (1-sorting)*w.WireInBytes/6000)
			l.LinkOut = l.LinkIn
			l.CPU = append(l.CPU, 1700)
			l.Memory = append(l.Memory, 250_000*min(step+1, 4))
		}
	}
	return t
}
