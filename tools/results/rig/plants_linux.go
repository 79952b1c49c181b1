package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/tools/results/harness"
)

// Trouble is something wrong with the second host, or between it and the third.
type Trouble int

const (
	noTrouble Trouble = iota
	HalfDisk
	HalfLink
	SlowPath
	QuotaOnOne
	LoadedDisk
	PausedWorker
	DoubleInput
)

// Arrangement is a state of the rig, and a benchmark to run on it. A limit of zero is none.
type Arrangement struct {
	Hosts       int
	Read, Write int64 // bytes a second, of each of a host's disks
	Megabits    int64
	Quota       int // in percent of a core, on every host
	Trouble     Trouble
	BytesEach   int64
	Flags       string
}

const (
	DisksEach = 2
	// QuotaPercent makes the CPU the limit of a host whose disks and link have none.
	QuotaPercent = 25
)

func (a Arrangement) With(change func(*Arrangement)) Arrangement {
	change(&a)
	return a
}

// line returns the benchmark. It is launched from the first host.
func (a Arrangement) line(size func(int64) int64, transports string, trials int) string {
	input := fmt.Sprintf("--size %dB", int64(a.Hosts)*size(a.BytesEach))
	if a.Trouble == DoubleInput {
		input = "--local-input " + OnDisks("--input $PWD/d%d/in", DisksEach)
	}
	return Hardware{Hosts: a.Hosts, Disks: DisksEach}.BenchLine(trials, input+" --transport "+transports+" "+a.Flags)
}

// BenchLine returns a benchmark on all the hosts and their disks, which needs their ssh servers.
func (w Hardware) BenchLine(trials int, flags string) string {
	return fmt.Sprintf("dsort bench --hosts 'node[1-%d]' %s --trials %d --json %s %s",
		w.Hosts, OnDisks("--dir $PWD/d%d", w.Disks), trials, harness.ResultName, flags)
}

// Arrange builds the rig. Closing its network ends all that runs there.
func Arrange(l *harness.Lab, a Arrangement) (r Rig, err error) {
	if r, err = New(l, Hardware{Hosts: a.Hosts, Disks: DisksEach, Megabits: a.Megabits}); err != nil {
		return r, err
	}
	err = r.Network.StartSSH()
	if a.Trouble == DoubleInput && err == nil {
		err = r.generateUneven(a.BytesEach)
	}
	for _, h := range r.Network.Hosts {
		for disk := range DisksEach {
			err = errors.Join(err, h.LimitDisk(r.Path(fmt.Sprint("d", disk)), a.Read, a.Write))
		}
		if a.Quota > 0 {
			err = errors.Join(err, h.LimitCPU(a.Quota))
		}
	}
	if err = errors.Join(err, r.plantTrouble(a)); err != nil {
		return r, errors.Join(err, r.Network.Close())
	}
	r.Places = Places(l, r.Network)
	return r, nil
}

func (r Rig) plantTrouble(a Arrangement) error {
	victim, link := r.Network.Hosts[1], a.Megabits*mb
	switch a.Trouble {
	case HalfDisk:
		return victim.LimitDisk(r.Path("d1"), a.Read/2, a.Write/2)
	case HalfLink:
		return victim.Shape(testhosts.First, link/2)
	case SlowPath:
		other := r.Network.Hosts[2]
		return errors.Join(victim.ShapePath(other, link/5, link), other.ShapePath(victim, link/5, link))
	case QuotaOnOne:
		return victim.LimitCPU(QuotaPercent)
	case LoadedDisk:
		if err := r.Put(1, 1, "load", make([]byte, 32<<20)); err != nil {
			return err
		}
		return r.background(victim, "fio --direct=1 --bs=2m --size=32m --time_based --runtime=900 --filename=d1/load "+
			"--name=r --rw=read --name=w --rw=write")
	}
	return nil
}

// background starts a line on a host, within its limits.
func (r Rig) background(h *testhosts.Host, line string) error {
	p := r.Command(r.Ctx, line, h.Command(r.Ctx, "env", "--chdir", r.Work).Args...)
	if err := p.Start(); err != nil {
		return err
	}
	go func() { _ = p.Wait() }() // it is killed with its host
	return nil
}

// pauseWorkers stops the host's workers for 70% of the time, until ctx ends. That must be before the host
// does, since another may get its number.
func pauseWorkers(ctx context.Context, h *testhosts.Host) {
	for ctx.Err() == nil {
		all, err := h.Processes()
		if err != nil {
			return
		}
		signal := func(s syscall.Signal, then time.Duration) {
			for _, p := range all {
				if len(p.Args) > 1 && p.Args[1] == "worker" {
					_ = syscall.Kill(p.PID, s) // it may have ended
				}
			}
			time.Sleep(then)
		}
		signal(syscall.SIGSTOP, 700*time.Millisecond)
		signal(syscall.SIGCONT, 280*time.Millisecond)
	}
}

// generateUneven gives the second host twice its even share, and the others the rest.
func (r Rig) generateUneven(bytesEach int64) error {
	var first uint64
	for host := range r.Hosts {
		records := r.Size(bytesEach) / gensort.RecordSize / DisksEach * int64(r.Hosts-2) / int64(r.Hosts-1)
		if host == 1 {
			records = 2 * r.Size(bytesEach) / gensort.RecordSize / DisksEach
		}
		for disk := range DisksEach {
			data := make([]byte, records*gensort.RecordSize)
			if err := gensort.Fill(data, gensort.Binary, gensort.Number{Lo: first}); err != nil {
				return err
			}
			if err := r.Put(host, disk, "in/records", data); err != nil {
				return err
			}
			first += uint64(records)
		}
	}
	return r.Reset("")()
}

// RunBenchmark runs a benchmark on a rig of its own, which fails unless every output is valid.
func RunBenchmark(
	l *harness.Lab, s *harness.Sheet, name string, a Arrangement, transports string, trials int,
) (resultfile.File, error) {
	line := a.line(l.Size, transports, trials)
	fmt.Fprintln(os.Stderr, name)
	s.Commands = append(s.Commands, "# "+name+"\n"+line)
	r, err := Arrange(l, a)
	if err != nil {
		return resultfile.File{}, err
	}
	var pausing sync.WaitGroup
	running, stop := context.WithCancel(l.Ctx)
	if a.Trouble == PausedWorker {
		pausing.Go(func() { pauseWorkers(running, r.Network.Hosts[1]) })
	}
	file, err := r.Result(line)
	stop()
	pausing.Wait()
	return file, errors.Join(err, r.Network.Close())
}

// Result runs a line on the first host, and reads the result file that it writes. The watchers get its
// standard error.
func (r Rig) Result(line string, watchers ...io.Writer) (resultfile.File, error) {
	ctx, cancel := context.WithTimeout(r.Ctx, harness.Chore)
	defer cancel()
	p := r.Command(ctx, line, r.Places[0].Wrapper...)
	p.Stderr = io.MultiWriter(append(watchers, p.Stderr)...)
	if err := p.Run(); err != nil {
		return resultfile.File{}, p.Explain(err)
	}
	return resultfile.Read(r.Path(harness.ResultName), nil)
}
