package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// trouble is something wrong with the second host, or between it and the third.
type trouble int

const (
	noTrouble trouble = iota
	halfDisk
	halfLink
	slowPath
	quotaOnOne
	loadedDisk
	pausedWorker
	doubleInput
)

// arrangement is a state of the rig, and a benchmark to run on it. A limit of zero is none.
type arrangement struct {
	hosts       int
	read, write int64 // bytes a second, of each of a host's disks
	megabits    int64
	quota       int // in percent of a core, on every host
	trouble     trouble
	bytesEach   int64
	flags       string
}

const (
	disksEach = 2
	// quotaPercent makes the CPU the limit of a host whose disks and link have none.
	quotaPercent = 25
)

func (a arrangement) with(change func(*arrangement)) arrangement {
	change(&a)
	return a
}

// line returns the benchmark. It is launched from the first host.
func (a arrangement) line(size func(int64) int64, transports string, trials int) string {
	input := fmt.Sprintf("--size %dB", int64(a.hosts)*size(a.bytesEach))
	if a.trouble == doubleInput {
		input = "--local-input " + onDisks("--input $PWD/d%d/in", disksEach)
	}
	return fmt.Sprintf("dsort bench --hosts 'node[1-%d]' %s %s --transport %s --trials %d --json %s %s",
		a.hosts, onDisks("--dir $PWD/d%d", disksEach), input, transports, trials, resultName, a.flags)
}

// arrange builds the rig. Closing its network ends all that runs there.
func (l *lab) arrange(a arrangement) (r rig, err error) {
	if r, err = l.newRig(hardware{hosts: a.hosts, disks: disksEach, megabits: a.megabits}); err != nil {
		return r, err
	}
	err = r.network.StartSSH()
	if a.trouble == doubleInput && err == nil {
		err = r.generateUneven(a.bytesEach)
	}
	for _, h := range r.network.Hosts {
		for disk := range disksEach {
			err = errors.Join(err, h.LimitDisk(r.path(fmt.Sprint("d", disk)), a.read, a.write))
		}
		if a.quota > 0 {
			err = errors.Join(err, h.LimitCPU(a.quota))
		}
	}
	if err = errors.Join(err, r.plant(a)); err != nil {
		return r, errors.Join(err, r.network.Close())
	}
	r.places = l.places(r.network)
	return r, nil
}

func (r rig) plant(a arrangement) error {
	victim, link := r.network.Hosts[1], a.megabits*mb
	switch a.trouble {
	case halfDisk:
		return victim.LimitDisk(r.path("d1"), a.read/2, a.write/2)
	case halfLink:
		return victim.Shape(testhosts.First, link/2)
	case slowPath:
		other := r.network.Hosts[2]
		return errors.Join(victim.ShapePath(other, link/5, link), other.ShapePath(victim, link/5, link))
	case quotaOnOne:
		return victim.LimitCPU(quotaPercent)
	case loadedDisk:
		if err := r.put(1, 1, "load", make([]byte, 32<<20)); err != nil {
			return err
		}
		return r.background(victim, "fio --direct=1 --bs=2m --size=32m --time_based --runtime=900 --filename=d1/load "+
			"--name=r --rw=read --name=w --rw=write")
	}
	return nil
}

// background starts a line on a host, within its limits.
func (r rig) background(h *testhosts.Host, line string) error {
	p := r.command(r.ctx, line, h.Command(r.ctx, "env", "--chdir", r.work).Args...)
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
func (r rig) generateUneven(bytesEach int64) error {
	var first uint64
	for host := range r.hosts {
		records := r.size(bytesEach) / gensort.RecordSize / disksEach * int64(r.hosts-2) / int64(r.hosts-1)
		if host == 1 {
			records = 2 * r.size(bytesEach) / gensort.RecordSize / disksEach
		}
		for disk := range disksEach {
			data := make([]byte, records*gensort.RecordSize)
			if err := gensort.Fill(data, gensort.Binary, gensort.Number{Lo: first}); err != nil {
				return err
			}
			if err := r.put(host, disk, "in/records", data); err != nil {
				return err
			}
			first += uint64(records)
		}
	}
	return r.reset("")()
}

// bench runs a benchmark on a rig of its own, which fails unless every output is valid.
func (l *lab) bench(s *sheet, name string, a arrangement, transports string, trials int) (resultfile.File, error) {
	line := a.line(l.size, transports, trials)
	fmt.Fprintln(os.Stderr, name)
	s.commands = append(s.commands, "# "+name+"\n"+line)
	r, err := l.arrange(a)
	if err != nil {
		return resultfile.File{}, err
	}
	var pausing sync.WaitGroup
	running, stop := context.WithCancel(l.ctx)
	if a.trouble == pausedWorker {
		pausing.Go(func() { pauseWorkers(running, r.network.Hosts[1]) })
	}
	file, err := r.result(line)
	stop()
	pausing.Wait()
	return file, errors.Join(err, r.network.Close())
}

// result runs a line on the first host, and reads the result file that it writes.
func (r rig) result(line string) (resultfile.File, error) {
	ctx, cancel := context.WithTimeout(r.ctx, chore)
	defer cancel()
	p := r.command(ctx, line, r.places[0].wrapper...)
	if err := p.Run(); err != nil {
		return resultfile.File{}, p.explain(err)
	}
	return resultfile.Read(r.path(resultName), nil)
}
