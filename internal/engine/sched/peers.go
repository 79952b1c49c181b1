package sched

import "time"

// SilentPeer reports that a worker's fetches from a peer have gone without a byte for so long. The worker has one
// such clock for each peer, whatever tasks come and go. The job ends with err once the peer has been silent for
// Limits.Unreachable while the master heard it and the job needed its results.
func (s *Scheduler) SilentPeer(peer WorkerID, waited time.Duration, err error) {
	readsPeers := s.current > 0 && s.current < len(s.stages) && s.stages[s.current-1].keep == WithWorker
	if !readsPeers || peer < 0 || int(peer) >= len(s.workers) || !s.workers[peer].alive {
		return
	}
	if min(waited, s.now-s.workers[peer].excusedUntil) > s.limits.Unreachable {
		s.end(err)
	}
}

// Excuse reports that a worker is waiting for a disk, so that it may be unable to answer its peers. That ends by
// itself, or as a stall.
func (s *Scheduler) Excuse(id WorkerID) { s.worker(id).excusedUntil = s.now }

// outage follows the attempts of one worker that fail for want of a peer, since the worker last finished one.
type outage struct {
	version Version
	// first and last are the failures that bound the latest outage, and count is the number of outages.
	first, last time.Duration
	count       int
}

// block holds a task back until the next tick. It ends the job if the worker's attempts keep failing though its
// peers are not silent, as on a path that passes only small packets. A peer's death does not count, since it brings
// a new version.
func (s *Scheduler) block(a *attempt, failure Failure) {
	s.retire(a)
	o := &s.worker(a.worker).outage
	switch {
	case o.version != s.version || failure.Excused:
		*o = outage{version: s.version, first: s.now, count: 1}
	case s.now-o.last > s.limits.Unreachable: // it did reach its peers for a while
		o.first = s.now
		o.count++
	}
	o.last = s.now
	if o.last-o.first > s.limits.Unreachable || o.count >= MaxFailures {
		s.end(failure.Err)
	} else if len(s.task(a.task).running) == 0 {
		s.delayed = append(s.delayed, a.task)
	}
}
