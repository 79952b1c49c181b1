package faults_test

import (
	"os"
	"path/filepath"
	"slices"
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
	// An operator makes these changes while the whole job is down.
	fileMoved       blow = "partitions moved to another worker"
	fileCopied      blow = "partitions copied to another worker"
	fileRestored    blow = "partitions restored from a copy"
	fileCut         blow = "partitions cut"
	fileOverwritten blow = "partitions overwritten"
	disksSwapped    blow = "output disks swapped"
	otherDirectory  blow = "masters resumed from another directory"
)

var operatorsBlows = []blow{
	fileMoved, fileCopied, fileRestored, fileCut, fileOverwritten, disksSwapped, otherDirectory,
}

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
		return s.killMaster(b)
	case bothKilled:
		return s.killMaster(b, victim)
	case masterStopped:
		return s.stopMaster()
	case workerKilled, workerStopped:
		return s.strikeWorker(victim, b == workerStopped)
	case allKilled, otherDirectory:
	default:
		s.master.until("a partition", func() bool { return len(s.committed()) > 0 })
	}
	return s.killMaster(b, s.Perm(len(s.workers))...)
}

// committed returns the partitions that are files, and not empty.
func (s *soak) committed() []string {
	paths := slices.Concat(glob(s.t, s.dir, "out/partition.*"), glob(s.t, s.dir, "out/*/partition.*"))
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.Size() == 0
	})
}

// meddle makes an operator's change, if the blow is one, and reports false if there was nothing to change.
func (s *soak) meddle(b blow) (landed bool) {
	if b == otherDirectory {
		s.fromInside = !s.fromInside
	}
	if b == otherDirectory || !slices.Contains(operatorsBlows, b) {
		return true
	}
	// Once its markers are gone the job has finished, and the files are the operator's own.
	committed := s.committed()
	if len(committed) == 0 || len(glob(s.t, filepath.Dir(committed[0]), ".dsort-unfinished*")) == 0 {
		return false
	}
	path := committed[s.IntN(len(committed))]
	otherDisk := s.path("out", s.IntN(len(s.workers)))
	elsewhere := filepath.Join(otherDisk, filepath.Base(path))
	_, noOtherDisk := os.Stat(otherDisk)
	switch {
	case b == fileRestored:
		restore(s.t, path)
	case b == fileCut:
		check(s.t, os.Truncate(path, 0))
	case b == fileOverwritten:
		overwrite(s.t, path, 0)
	case noOtherDisk != nil || elsewhere == path:
		return false
	case b == fileMoved:
		check(s.t, os.Rename(path, elsewhere))
	case b == fileCopied:
		copyFile(s.t, path, elsewhere)
	case b == disksSwapped:
		swap(s.t, filepath.Dir(path), otherDisk)
	}
	return true
}

func (s *soak) killMaster(b blow, andWorkers ...int) (landed bool) {
	s.master.signal(syscall.SIGKILL)
	for _, i := range andWorkers {
		s.workers[i].signal(syscall.SIGKILL)
	}
	if s.master.wait() == 0 || s.isOver() {
		return false
	}
	for _, i := range andWorkers {
		s.workers[i].wait()
	}
	meddled := s.meddle(b)
	for _, i := range andWorkers {
		s.startWorker(i)
	}
	time.Sleep(time.Duration(s.IntN(200)) * time.Millisecond)
	s.resumeMaster(soakStall)
	return meddled && s.master.stderr.count("resuming") > 0
}

func (s *soak) stopMaster() (landed bool) {
	first := s.master
	first.stop()
	defer first.signal(syscall.SIGCONT)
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
	deadline := time.Now().Add(time.Second)
	if stop { // which the master notices only after the worker timeout
		deadline = time.Now().Add(4 * time.Second)
	}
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
