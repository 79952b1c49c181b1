package bench

import (
	"context"
	"slices"
	"time"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/bench/internal/sorter"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// watchInterval is the time between two readings of the hosts' counters.
const watchInterval = 250 * time.Millisecond

// A sorter's trial has two passes, like dsort's own. The first ends when the hosts have read as many bytes as the input
// has, since no output can be written before that.
const (
	noPass = iota - 1
	firstPass
	secondPass
)

// watch books the kernel's counts of all hosts while another sorter runs. Whatever a host does then counts as the
// sorter's, because servers that were there before may do its work.
type watch struct {
	*stage
	accounts *ledger.Ledger
	hosts    []watched // by worker
	pass     int
	// commandSeconds is when the command ended, and used is what its processes on this host have used.
	commandSeconds float64
	used           meter.Usage
}

// watched is one worker's view of its host.
type watched struct {
	sorter.Gauges
	account *ledger.Worker
	first   sorter.Reading
	// peakMemory is the worker's part of the most that its host's programs have held beyond their memory at the start.
	peakMemory int64
	// These count the workers that read the same counters, each of which gets an even part.
	onCores, onKernel int64
}

// startWatch takes the first readings, and starts the clock.
func (s *stage) startWatch(
	ctx context.Context, settings resultfile.Settings, records int64, recordSize int,
) (*watch, error) {
	gauges, err := ask(ctx, s.group, hostdata.FindGauges, func(w *cluster.Worker) sorter.DescribeRequest {
		paths := slices.Concat(w.Data.Scratch, w.Runs.Scratch, s.cluster.Inputs)
		return sorter.DescribeRequest{IPs: w.IPs(), Paths: slices.DeleteFunc(paths, location.IsObject)}
	})
	if err != nil {
		return nil, err
	}
	w := &watch{stage: s, accounts: ledger.New(settings), pass: noPass}
	w.accounts.Trial.Records = records
	w.accounts.Trial.Bytes = records * int64(recordSize)
	w.accounts.AddStage(ledger.TaskSet{Phase: resultfile.Sort})
	w.accounts.AddStage(ledger.TaskSet{Phase: resultfile.Merge})
	onCores, onKernel := map[[2]string]int64{}, map[string]int64{}
	for _, g := range gauges {
		onCores[[2]string{g.Host.Boot, g.Host.CoreSet}]++
		onKernel[g.Host.Boot]++
	}
	for i, g := range gauges {
		w.hosts = append(w.hosts, watched{
			Gauges: g, account: w.accounts.AddWorker(s.workers[i].Data.Scratch[0], g.Host, s.workers[i].Budget),
			onCores: onCores[[2]string{g.Host.Boot, g.Host.CoreSet}], onKernel: onKernel[g.Host.Boot],
		})
	}
	return w, w.read(ctx)
}

// read books what the hosts have done since the last reading.
func (w *watch) read(ctx context.Context) error {
	readings, err := ask(ctx, w.group, hostdata.ReadCounters, func(worker *cluster.Worker) sorter.Gauges {
		return w.hosts[worker.InJob.Index].Gauges
	})
	if err != nil {
		return err
	}
	w.accounts.StartClock(time.Now())
	now := w.accounts.Now()
	read := map[string]int64{} // by disk
	for i, r := range readings {
		h := &w.hosts[i]
		booked := ledger.Reading{Counters: r.Counters, Stage: w.pass}
		if w.pass == noPass {
			h.first = r
			booked.NewDisks = h.Disks
		}
		booked.Counters.Seconds = now
		booked.Counters.CPUSeconds = r.Counters.BusySeconds / float64(h.onCores)
		booked.Resident = max(r.Memory-h.first.Memory, 0) / h.onKernel
		h.peakMemory = max(h.peakMemory, booked.Resident)
		w.accounts.Read(h.account, booked)
		for d, disk := range h.Disks {
			read[disk.ID] = r.Counters.Disks[d].DeviceRead - h.first.Counters.Disks[d].DeviceRead
		}
	}
	unread := w.accounts.Trial.Bytes
	for _, bytes := range read {
		unread -= bytes
	}
	w.pass = max(w.pass, firstPass)
	if unread <= 0 && !w.usesStore() {
		w.pass = secondPass
	}
	return nil
}

// during runs the command, and takes readings until it has ended. The loss of a host ends the command.
func (w *watch) during(ctx context.Context, command *sorter.Command) (err error) {
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.used, err = command.Run(running)
		w.commandSeconds = w.accounts.Now()
	}()
	for {
		select {
		case <-ended:
			return err
		case <-time.After(watchInterval):
			if err := w.read(running); err != nil {
				abort(err)
			}
		}
	}
}

// stop stops the clock, and returns the trial. It is given the bytes of output that each worker's agent has found.
func (w *watch) stop(ctx context.Context, written []int64) (resultfile.Trial, error) {
	seconds := w.accounts.Now()
	if err := w.read(ctx); err != nil {
		return w.accounts.Trial, err
	}
	settings := w.accounts.Trial.Settings
	t := w.accounts.Close(nil)
	t.Settings = settings // dsort's memory and threads do not bind another sorter
	t.Seconds = seconds
	sorting := resultfile.Phase{Name: resultfile.Sort, Seconds: w.commandSeconds, Work: resultfile.Work{Bytes: t.Bytes}}
	for i := range t.Workers {
		worker := &t.Workers[i]
		first, end := parallel.Share(t.Records, len(t.Workers), i)
		worker.RecordsIn = end - first
		worker.RecordsOut = written[i] / max(t.Bytes/max(t.Records, 1), 1)
		w.attribute(worker, t.Bytes/int64(len(t.Workers)))
		worker.PeakRSS = w.hosts[i].peakMemory
		if w.cluster.IsLocal() {
			w.preferProcesses(&worker.Usage, len(t.Workers))
		}
		sorting.CPUSeconds += worker.CPUSeconds
		sorting.Workers = append(sorting.Workers, resultfile.WorkerPhase{
			Worker: i, End: w.commandSeconds, Work: resultfile.Work{CPUSeconds: worker.CPUSeconds},
		})
	}
	t.Phases = []resultfile.Phase{sorting}
	if !w.NoSync {
		t.Phases = append(t.Phases, resultfile.Phase{
			Name: resultfile.Sync, Start: w.commandSeconds, Seconds: seconds - w.commandSeconds,
		})
	}
	w.annotate(t.Workers)
	return t, nil
}

// attribute makes the host's counts the worker's own. What has passed to and from a store is known only in all, so each
// worker gets its share of the data.
func (w *watch) attribute(worker *resultfile.Worker, share int64) {
	own := func(c *meter.DiskCounters) {
		c.Read = c.DeviceRead
		c.Written = c.DeviceWritten
		c.WaitSeconds = c.BusySeconds
	}
	for _, pass := range worker.Passes {
		for d := range pass.Disks {
			own(&pass.Disks[d])
		}
	}
	for d := range worker.Disks {
		own(&worker.Disks[d].DiskCounters)
	}
	if location.IsObject(w.input) {
		worker.Passes[0].Store.Read = share
	}
	if location.IsObject(w.outputs[0]) {
		worker.Passes[0].Store.Written = share
	}
	total := worker.Total()
	worker.CPUSeconds = total.CPUSeconds
	worker.DiskReadBytes, worker.DiskWriteBytes = total.DiskTraffic(worker.Disks)
}

// preferProcesses is for a sorter on this host alone, where the kernel counts the command's own processes. Their CPU
// time is exact on a busy machine too, and their I/O shows where a file system has no counted device.
func (w *watch) preferProcesses(usage *meter.Usage, workers int) {
	usage.CPUSeconds = w.used.CPUSeconds / float64(workers)
	usage.PeakRSS = w.used.PeakRSS / int64(workers)
	if !w.hosts[0].CountsCachedReads {
		usage.DiskReadBytes = max(usage.DiskReadBytes, w.used.DiskReadBytes/int64(workers))
	}
	usage.DiskWriteBytes = max(usage.DiskWriteBytes, w.used.DiskWriteBytes/int64(workers))
}
