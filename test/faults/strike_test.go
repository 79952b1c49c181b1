package faults_test

import (
	"strconv"
	"syscall"
	"time"
)

// blow is a kind of fault that the soak brings.
type blow string

const (
	workerKilled  blow = "workers killed"
	workerStopped blow = "workers stopped"
	masterKilled  blow = "masters killed"
	masterStopped blow = "masters stopped, and fenced when they woke"
	bothKilled    blow = "masters killed together with a worker"
	allKilled     blow = "whole jobs killed"
	diskStalled   blow = "disks stalled"
	diskFull      blow = "disks filled"
)

const soakStall = "--stall-timeout=2s"

// strike brings a fault, and reports whether it landed.
func (s *soak) strike(b blow) (landed bool) {
	victim := s.IntN(len(s.workers))
	switch b {
	case diskStalled:
		s.fuse.signal(syscall.SIGSTOP)
		defer s.fuse.signal(syscall.SIGCONT)
		return s.master.until("the stall", func() bool { return s.master.stderr.count("has stalled") > 0 })
	case diskFull:
		s.fill()
		s.master.until("the merges", func() bool { return s.master.stderr.count("merge:|no more runs") > 0 })
		return s.master.stderr.count("no more runs") > 0
	case masterKilled:
		return s.killMaster()
	case bothKilled:
		return s.killMaster(victim)
	case allKilled:
		return s.killMaster(s.Perm(len(s.workers))...)
	case masterStopped:
		return s.stopMaster()
	}
	return s.strikeWorker(victim, b == workerStopped)
}

func (s *soak) killMaster(andWorkers ...int) (landed bool) {
	s.master.signal(syscall.SIGKILL)
	for _, i := range andWorkers {
		s.workers[i].signal(syscall.SIGKILL)
	}
	if s.master.wait() == 0 || s.isOver() {
		return false
	}
	for _, i := range andWorkers {
		s.workers[i].wait()
		s.startWorker(i)
	}
	time.Sleep(time.Duration(s.IntN(200)) * time.Millisecond)
	s.resumeMaster(soakStall)
	return s.master.stderr.count("resuming") > 0
}

func (s *soak) stopMaster() (landed bool) {
	first := s.master
	first.signal(syscall.SIGSTOP)
	defer first.signal(syscall.SIGCONT)
	time.Sleep(20 * time.Millisecond) // for every thread to stop
	// One that is past its merges, or has found none left to do, may have ended the job and be removing its journal.
	if first.hasExited() || first.stderr.count("validate:") > 0 || first.stderr.count(anyPhase) == 0 {
		return false
	}
	s.resumeMaster(soakStall)
	time.Sleep(time.Duration(s.IntN(500)) * time.Millisecond)
	first.signal(syscall.SIGCONT)
	first.fails("another master has taken over")
	return true
}

// strikeWorker wipes disks only after the master knows of the death: losing a partition of a job that has succeeded
// is not a fault of the job's.
func (s *soak) strikeWorker(i int, stop bool) (landed bool) {
	victim, loss := s.workers[i], losses[s.IntN(len(losses))]
	report := "lost worker"
	if !s.shared {
		report += ` \S+/out/` + strconv.Itoa(i)
	}
	before := s.master.stderr.count(report)
	s.t.Logf("worker %d of %d loses %v", i, len(s.workers), loss)
	if stop {
		victim.signal(syscall.SIGSTOP)
		defer victim.signal(syscall.SIGCONT)
	} else {
		victim.kill()
	}
	// One that had only just been started has not joined, and so is not missed.
	wait := map[bool]time.Duration{false: time.Second, true: 4 * time.Second}[stop]
	deadline := time.Now().Add(wait)
	s.master.until("the loss", func() bool {
		return s.master.stderr.count(report) > before || time.Now().After(deadline)
	})
	landed = s.master.stderr.count(report) > before
	if landed && !stop {
		s.wipe(i, loss...)
	}
	if !stop {
		s.startWorker(i)
	}
	return landed
}
