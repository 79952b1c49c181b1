package resulttest

import (
	"fmt"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Accepted returns the result of accepting healthy hosts like those of Measured, before it is judged. The user has
// named them node001, node002 and so on.
func Accepted(hosts int) resultfile.File {
	f := resultfile.New(Measured(hosts))
	f.Survey = &resultfile.Survey{
		IsAcceptance: true, Started: time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC),
		Before: probed(hosts), After: probed(hosts),
	}
	for i, w := range f.Survey.Before {
		f.Trials[0].Workers[i].Host = w.Host
		f.Trials[0].Workers[i].Dirs = slices.Clone(w.Dirs)
	}
	return f
}

func probed(hosts int) (workers []resultfile.Worker) {
	for i, w := range Measured(hosts).Workers {
		w.Host.Given = fmt.Sprintf("node%03d", i+1)
		w.Host.MTU = 9000
		w.Host.Card = resultfile.Part{
			Name: "eth0", Model: "example 1234:5678", Serial: fmt.Sprintf("02:00:00:00:%04x", i),
		}
		w.Limits.TCPSend = w.Limits.TCP
		w.Limits.TCPEven = w.Limits.TCP
		w.Limits.Compute = 1e9
		one := resultfile.Worker{Name: w.Name, Host: w.Host, Limits: w.Limits}
		for number, disk := range w.Disks {
			device := fmt.Sprintf("/dev/nvme%dn1", number)
			one.Dirs = append(one.Dirs, resultfile.Dir{
				Path: disk.Path, Given: disk.Path, Mount: disk.Path, Device: device, FileSystem: "ext4", ID: disk.ID,
				Size: 4e12, Free: 4e12,
				Drives: []resultfile.Part{{Name: device, Model: "Example 4TB",
					Serial: fmt.Sprintf("S%03d%d", i+1, number)}},
			})
		}
		workers = append(workers, one)
	}
	for round, paths := range fabric.Schedule(hosts) {
		for _, p := range paths {
			from, to := workers[p.From].Host.Address, workers[p.To].Limits
			to.Paths = append(to.Paths, resultfile.PathLimit{From: from, Rate: to.TCP, Round: round + 1})
			to.Arrivals = append(to.Arrivals, resultfile.Arrivals{From: from, Via: "eth0", Sent: 250, Arrived: 250})
		}
	}
	return workers
}

// EachPath changes the rate of every probed path. The hosts count from 0.
func EachPath(workers []resultfile.Worker, change func(from, to int, path *resultfile.PathLimit)) {
	hostAt := map[string]int{}
	for i, w := range workers {
		hostAt[w.Host.Address] = i
	}
	for to, w := range workers {
		for i := range w.Limits.Paths {
			change(hostAt[w.Limits.Paths[i].From], to, &w.Limits.Paths[i])
		}
	}
}

// ShareUplink puts the hosts from first up to end behind an uplink of so many bytes per second.
func ShareUplink(workers []resultfile.Worker, first, end int, rate float64) {
	isInside := func(host int) bool { return first <= host && host < end }
	leaving := map[int]float64{}
	EachPath(workers, func(from, to int, path *resultfile.PathLimit) {
		if isInside(from) && !isInside(to) {
			leaving[path.Round]++
		}
	})
	EachPath(workers, func(from, to int, path *resultfile.PathLimit) {
		if isInside(from) != isInside(to) {
			path.Rate = min(path.Rate, rate/leaving[path.Round])
		}
	})
	for _, w := range workers[first:end] {
		w.Limits.Uplink = &resultfile.Uplink{Group: 1, Rate: rate}
	}
}
