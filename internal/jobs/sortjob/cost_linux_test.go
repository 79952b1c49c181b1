package sortjob_test

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// processCosts returns what this process has used so far, by the name of its unit:
//
//   - cpu-s is user and system time.
//   - rw-syscalls are the system calls that /proc/self/io counts: read, write, their positioned and vectored forms,
//     and sendfile, which counts as one of each. Only root may count the others, such as futex, nanosleep, epoll_pwait
//     and the sendmsg and recvmmsg that carry QUIC. "make targets ONLY=scale" counts them all.
//   - switches are context switches, voluntary or not. Most futex, nanosleep and epoll_pwait calls show here.
//   - faults are page faults, minor and major.
func processCosts(b *testing.B) map[string]float64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	text, err := os.ReadFile("/proc/self/io")
	if errors.Is(err, os.ErrNotExist) {
		b.Skip("this kernel does not count a process's I/O")
	}
	check(b, err)
	var bytes, reads, writes float64
	_, err = fmt.Sscanf(string(text), "rchar: %g\nwchar: %g\nsyscr: %g\nsyscw: %g", &bytes, &bytes, &reads, &writes)
	check(b, err)
	return map[string]float64{
		"cpu-s":       time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(),
		"rw-syscalls": reads + writes,
		"switches":    float64(usage.Nvcsw + usage.Nivcsw),
		"faults":      float64(usage.Minflt + usage.Majflt),
	}
}

// BenchmarkTwoWorkerJob sorts 400 MB over loopback, cold and synced as a default benchmark does, and reports
// processCosts for each GB of input. They cover the master and both workers, which share this process.
func BenchmarkTwoWorkerJob(b *testing.B) {
	const size = 400e6
	data := make([]byte, size)
	check(b, gensort.Fill(data, gensort.Binary, gensort.Number{}))
	workers, outputs := localWorkers(b, b.TempDir(), data[:size/2], data[size/2:])
	for _, runs := range []struct {
		place  string
		memory int64
	}{{"memory", 1000e6}, {"disk", 64e6}} {
		for i := range workers {
			workers[i].Memory = runs.memory
		}
		for _, transport := range []protocol.Transport{"quic", "tls", "tcp"} {
			b.Run(fmt.Sprintf("runs=%s/transport=%s", runs.place, transport), func(b *testing.B) {
				b.SetBytes(size)
				b.ReportAllocs()
				costs := map[string]float64{}
				for b.Loop() {
					planner := sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort})
					before := processCosts(b)
					trial, err := runCluster(master.Config{Planner: planner, Transport: transport, Cold: true}, workers)
					for unit, after := range processCosts(b) {
						costs[unit] += after - before[unit]
					}
					b.StopTimer()
					check(b, errors.Join(err, os.RemoveAll(outputs[0]), os.RemoveAll(outputs[1])))
					if written := trial.Phase(resultfile.Sort).WriteBytes; written > 0 != (runs.place == "disk") {
						b.Fatalf("the job wrote %d bytes of runs", written)
					}
					b.StartTimer()
				}
				for unit, cost := range costs {
					b.ReportMetric(cost/(float64(b.N)*size/1e9), unit+"/GB")
				}
			})
		}
	}
}
