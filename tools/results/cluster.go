package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// place is where a process of a job runs.
type place struct {
	wrapper []string // a command that runs its arguments there
	address string
}

var loopback = place{address: "127.0.0.1"}

// job is a master and a worker for each share of an input, started by hand.
type job struct {
	*lab
	input        dataset
	flags        string
	storage      string  // the flags of every worker, if not the usual ones; {n} is its number
	environment  string  // of the workers
	everyAddress bool    // workers listen on all their addresses
	release      bool    // it runs the baseline's program
	places       []place // one for each worker, with the master at the first; or none, for loopback

	killAfter func() time.Duration // if set, when the last worker is killed and started again
	// killsMaster has that happen to the master instead.
	killsMaster bool
}

func (j job) contestant(name string) *contestant {
	host := place{address: "HOST"}
	c := j.sorter(name, j.input, nil, j.masterLine(host)+"\n"+j.workerLine(host, "MASTER", "N"))
	c.launch = j.run
	if j.release {
		c.peer = baseline
	}
	return c
}

func (j job) place(worker int) place {
	if j.places == nil {
		return loopback
	}
	return j.places[worker]
}

func (j job) program() string {
	if j.release {
		return baselineProgram
	}
	return "dsort"
}

func (j job) masterLine(at place) string {
	return fmt.Sprintf("%s master %d --listen %s:0 --json %s %s",
		j.program(), j.input.shares, at.address, resultName, j.flags)
}

// workerLine leaves each worker room to keep its runs in memory.
func (j job) workerLine(at place, master, index string) string {
	words := []string{j.environment, j.program(), "worker", master}
	if !j.everyAddress {
		words = append(words, "--listen", at.address+":0")
	}
	flags := cmp.Or(j.storage, fmt.Sprintf("--memory %dGB -I %s/{n} -O out/{n}", 8/j.input.shares, j.input.name))
	words = append(words, strings.ReplaceAll(flags, "{n}", index))
	return strings.TrimSpace(strings.Join(words, " "))
}

// run times the job from the master's launch to the last process's exit.
func (j job) run(ctx context.Context) (run, error) {
	var r run
	var mu sync.Mutex
	processes, ctx := errgroup.WithContext(ctx)
	wait := func(p *process) error {
		if err := p.Wait(); err != nil {
			return p.explain(err)
		}
		mu.Lock()
		defer mu.Unlock()
		peak, _ := p.usage()
		r.peakRSS, r.cpuSeconds = max(r.peakRSS, peak), r.cpuSeconds+p.cpuSeconds()
		return nil
	}

	master := j.command(ctx, j.masterLine(j.place(0)), j.place(0).wrapper...)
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
		if !j.killsMaster {
			return wait(master)
		}
		if err := awaitKill(master, start.Add(j.killAfter())); err != nil {
			return err
		}
		next := j.command(ctx, j.masterLine(j.place(0)), j.place(0).wrapper...)
		if err := next.Start(); err != nil {
			return err
		}
		return wait(next)
	})
	for i := range j.input.shares {
		processes.Go(func() error {
			line := j.workerLine(j.place(i), strings.TrimSpace(address), strconv.Itoa(i))
			if j.killAfter != nil && !j.killsMaster && i == j.input.shares-1 {
				victim := j.command(ctx, line, j.place(i).wrapper...)
				if err := runUntilKilled(victim, start.Add(j.killAfter())); err != nil {
					return err
				}
			}
			worker := j.command(ctx, line, j.place(i).wrapper...)
			if err := worker.Start(); err != nil {
				return err
			}
			return wait(worker)
		})
	}
	err = processes.Wait()
	r.seconds = time.Since(start).Seconds()
	return r, err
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
		return p.explain(errors.Join(errors.New("it ended before it could be killed"), err))
	}
	return nil
}
