package harness

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Place is where a process of a job runs.
type Place struct {
	Wrapper []string // a command that runs its arguments there
	Address string
}

var loopback = Place{Address: "127.0.0.1"}

// Job is a master and a worker for each share of an input, started by hand.
type Job struct {
	*Lab
	Input        Dataset
	Flags        string
	Storage      string  // the flags of every worker, if not the usual ones; {n} is its number
	Environment  string  // of the workers
	EveryAddress bool    // workers listen on all their addresses
	Release      Release // if set, the one that runs in place of this commit
	Counted      bool    // every process runs under perf stat
	Places       []Place // one for each worker, with the master at the first; or none, for loopback

	KillAfter func() time.Duration // if set, when the last worker is killed and started again
	// KillsMaster has that happen to the master instead.
	KillsMaster bool
}

func (j Job) Contestant(name string) *Contestant {
	host := Place{Address: "HOST"}
	c := j.Sorter(name, j.Input, nil, j.masterLine(host)+"\n"+j.workerLine(host, "MASTER", "N"))
	c.Launch = j.run
	c.Peer = j.Release.Peer
	return c
}

func (j Job) place(worker int) Place {
	if j.Places == nil {
		return loopback
	}
	return j.Places[worker]
}

// command prepares a line to run at a worker's place.
func (j Job) command(ctx context.Context, worker int, line string) *process {
	wrapper := j.place(worker).Wrapper
	if j.Counted {
		wrapper = slices.Concat(wrapper, countingWrapper)
	}
	return j.Command(ctx, line, wrapper...)
}

func (j Job) program() string {
	if j.Release.Commit != "" {
		return j.Release.Program()
	}
	return "dsort"
}

func (j Job) masterLine(at Place) string {
	return fmt.Sprintf("%s master %d --listen %s:0 --json %s %s",
		j.program(), j.Input.Shares, at.Address, ResultName, j.Flags)
}

// workerLine leaves each worker room to keep its runs in memory.
func (j Job) workerLine(at Place, master, index string) string {
	words := []string{j.Environment, j.program(), "worker", master}
	if !j.EveryAddress {
		words = append(words, "--listen", at.Address+":0")
	}
	flags := cmp.Or(j.Storage, fmt.Sprintf("--memory %dGB -I %s/{n} -O out/{n}", 8/j.Input.Shares, j.Input.Name))
	words = append(words, strings.ReplaceAll(flags, "{n}", index))
	return strings.TrimSpace(strings.Join(words, " "))
}

// run times the job from the master's launch to the last process's exit.
func (j Job) run(ctx context.Context) (Measurement, error) {
	var r Measurement
	var mu sync.Mutex
	processes, ctx := errgroup.WithContext(ctx)
	count := func(p *process) {
		mu.Lock()
		defer mu.Unlock()
		r.add(p)
	}
	wait := func(p *process) error {
		if err := p.Wait(); err != nil {
			return p.Explain(err)
		}
		count(p)
		return nil
	}

	master := j.command(ctx, 0, j.masterLine(j.place(0)))
	stdout, err := master.StdoutPipe()
	if err != nil {
		return r, err
	}
	start := time.Now()
	if err := master.Start(); err != nil {
		return r, err
	}
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return r, errors.Join(wait(master), fmt.Errorf("the master gave no address: %w", err))
	}
	processes.Go(func() error {
		if !j.KillsMaster {
			return wait(master)
		}
		if err := awaitKill(master, start.Add(j.KillAfter())); err != nil {
			return err
		}
		count(master)
		next := j.command(ctx, 0, j.masterLine(j.place(0)))
		if err := next.Start(); err != nil {
			return err
		}
		return wait(next)
	})
	for i := range j.Input.Shares {
		processes.Go(func() error {
			line := j.workerLine(j.place(i), strings.TrimSpace(address), strconv.Itoa(i))
			if j.KillAfter != nil && !j.KillsMaster && i == j.Input.Shares-1 {
				victim := j.command(ctx, i, line)
				if err := runUntilKilled(victim, start.Add(j.KillAfter())); err != nil {
					return err
				}
				count(victim)
			}
			worker := j.command(ctx, i, line)
			if err := worker.Start(); err != nil {
				return err
			}
			return wait(worker)
		})
	}
	err = processes.Wait()
	r.Seconds = time.Since(start).Seconds()
	if err == nil && j.Counted {
		r.Counts, err = j.readCounts(j.Input.Shares + 1)
	}
	return r, err
}

// Everywhere returns a contestant that runs a line at every place at once. The line gets the number of the place.
func (l *Lab) Everywhere(name string, in Dataset, places []Place, line func(int) string) *Contestant {
	launch := func(ctx context.Context) (r Measurement, _ error) {
		group, ctx := errgroup.WithContext(ctx)
		var processes []*process
		start := time.Now()
		for i, at := range places {
			p := l.Command(ctx, line(i), at.Wrapper...)
			processes = append(processes, p)
			group.Go(func() error { return p.Explain(p.Run()) })
		}
		if err := group.Wait(); err != nil {
			return r, err
		}
		r.Seconds = time.Since(start).Seconds()
		for _, p := range processes {
			r.add(p)
		}
		return r, nil
	}
	return &Contestant{Name: name, Command: line(0), Input: in, Launch: launch}
}

func runUntilKilled(p *process, when time.Time) error {
	if err := p.Start(); err != nil {
		return err
	}
	return awaitKill(p, when)
}

func awaitKill(p *process, when time.Time) error {
	kill := time.AfterFunc(time.Until(when), func() { _ = p.Process.Kill() }) // its status shows a miss
	defer kill.Stop()
	err := p.Wait()
	if p.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		return p.Explain(errors.Join(errors.New("it ended before it could be killed"), err))
	}
	return nil
}
