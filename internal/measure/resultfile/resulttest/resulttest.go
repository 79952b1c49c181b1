// Package resulttest makes up results for tests.
package resulttest

import (
	"fmt"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Trial returns a cold, validated sort of 1 GB for each worker in 10 s, which is bound by the CPU.
// Each worker has a host with 2 cores. The sort takes 4 s, and shuffle, merge and sync take 5.8 s.
func Trial(workers int) resultfile.Trial {
	const share = 1_000_000_000
	n := int64(workers)
	crossed := share * (n - 1) / n
	t := resultfile.Trial{
		Settings: resultfile.Settings{
			Job: resultfile.SortJob, Workers: workers, Data: "binary", Transport: "quic", Compress: "auto",
			Sync: true, Cold: true, Memory: 400e6, Threads: 2, RecordSize: 100, KeySize: 10,
		},
		Records: n * share / 100, Bytes: n * share, Seconds: 10,
		Valid: new(true), Checksum: "4c4e32cca7d315", DuplicateKeys: new(int64(0)),
		Shuffle: resultfile.Shuffle{Bytes: n * crossed, WireBytes: n * crossed}, Runs: 8 * workers,
	}
	addTask := func(phase resultfile.PhaseName, index, worker int, start, seconds float64, bytes int64) {
		t.Tasks = append(t.Tasks, resultfile.Task{
			Phase: phase, Index: index, Worker: worker, Start: start, End: start + seconds, Bytes: bytes,
			Outcome: resultfile.Done,
		})
	}
	for i := range workers {
		t.Workers = append(t.Workers, worker(i, share, crossed))
		for j := range 8 {
			addTask(resultfile.Sort, 8*i+j, i, 0.1+float64(j/2), 1, share/8)
		}
		for j := range 4 {
			addTask(resultfile.Merge, 4*i+j, i, 4.1+2.9*float64(j/2), 2.9, share/4)
			t.Partitions = append(t.Partitions, share/4+int64(2*(j%2)-1)*share/200)
		}
	}
	add := func(name resultfile.PhaseName, start, seconds float64, each resultfile.Work) {
		t.Phases = append(t.Phases, resultfile.Phase{Name: name, Start: start, Seconds: seconds})
		SetWork(&t, name, each)
	}
	add(resultfile.Generate, -3, 2.5, resultfile.Work{Bytes: share, WriteBytes: share, CPUSeconds: 3})
	add(resultfile.Sample, 0, 0.1, resultfile.Work{Bytes: 1e6, CPUSeconds: 0.05})
	add(resultfile.Sort, 0.1, 4, resultfile.Work{
		Bytes: share, ReadBytes: share, WriteBytes: share, CPUSeconds: 7, TaskSeconds: 8, ReadWait: 0.5, WriteWait: 0.3,
	})
	if workers > 1 {
		add(resultfile.Shuffled, 4.1, 5.5, resultfile.Work{Bytes: crossed, CPUSeconds: 2, NetworkWait: 0.5})
	}
	add(resultfile.Merge, 4.1, 5.6, resultfile.Work{
		Bytes: share, ReadBytes: share, WriteBytes: share,
		CPUSeconds: 8, TaskSeconds: 11.6, ReadWait: 0.1, WriteWait: 0.4,
	})
	add(resultfile.Sync, 6.8, 3.1, resultfile.Work{Bytes: share, WriteWait: 0.4})
	add(resultfile.Validate, 10.1, 2, resultfile.Work{Bytes: share, ReadBytes: share, CPUSeconds: 1.5})
	return t
}

func worker(i int, share, crossed int64) resultfile.Worker {
	return resultfile.Worker{
		Name: fmt.Sprintf("node%d:/data/out", i), RecordsIn: share / 100, RecordsOut: share / 100,
		Memory: 400e6, Threads: 2,
		Usage: meter.Usage{
			PeakRSS: 390e6, CPUSeconds: 17, DiskReadBytes: 2 * share, DiskWriteBytes: 2 * share,
			WireInBytes: crossed, WireOutBytes: crossed, LostPackets: int64(i),
		},
		Host: resultfile.Host{
			Name: fmt.Sprintf("node%d", i), OS: "linux", Arch: "amd64", Kernel: "6.12.0", CPU: "Example 9000", Cores: 2,
			Memory: 16e9, FileSystem: "ext4", Interface: "eth0", LinkSpeed: 10e9,
		},
		Limits: &resultfile.Limits{
			DiskRates: resultfile.DiskRates{DiskRead: 1000e6, DiskWrite: 800e6, DiskMixed: 1000e6},
			CacheCopy: 2000e6, Memory: 8000e6, QUIC: 200e6, TCP: 1100e6,
		},
	}
}

// SetWork makes each the work of every worker in a phase of t, and returns that phase.
func SetWork(t *resultfile.Trial, name resultfile.PhaseName, each resultfile.Work) *resultfile.Phase {
	for i := range t.Phases {
		p := &t.Phases[i]
		if p.Name != name {
			continue
		}
		p.Work = resultfile.Work{}
		p.Workers = nil
		for worker := range t.Workers {
			p.Add(each)
			p.Workers = append(p.Workers,
				resultfile.WorkerPhase{Worker: worker, Start: p.Start, End: p.Start + p.Seconds, Work: each})
		}
		return p
	}
	panic("resulttest: no phase " + name)
}

// Repeats returns a trial of two workers for each time, with its phases stretched to fit.
func Repeats(seconds ...float64) []resultfile.Trial {
	var trials []resultfile.Trial
	for _, s := range seconds {
		t := Trial(2)
		for i := range t.Phases {
			t.Phases[i].Start *= s / t.Seconds
			t.Phases[i].Seconds *= s / t.Seconds
		}
		t.Seconds = s
		trials = append(trials, t)
	}
	return trials
}

// EachWorker changes every worker of a trial.
func EachWorker(t *resultfile.Trial, change func(*resultfile.Worker)) {
	for i := range t.Workers {
		change(&t.Workers[i])
	}
}

// Probe returns the result of probing two workers.
func Probe() resultfile.Trial {
	return resultfile.Trial{Settings: resultfile.Settings{Job: resultfile.ProbeJob}, Workers: Trial(2).Workers}
}
