package exchange

import (
	"sync"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
)

// Traffic counts a worker's fetches from its peers.
type Traffic struct {
	mu    sync.Mutex
	all   meter.Busy
	bytes int64
	peers []peerTraffic
	// first is when the first fetch began, and last when the latest good one ended.
	first, last time.Time
}

type peerTraffic struct {
	meter.Busy
	bytes int64
}

// during calls fetch, and counts its time, and its bytes if it succeeds.
func (t *Traffic) during(peer WorkerID, bytes int64, fetch func() error) error {
	t.count(peer, 1, 0)
	err := fetch()
	if err != nil {
		bytes = 0
	}
	t.count(peer, -1, bytes)
	return err
}

func (t *Traffic) count(peer WorkerID, calls int, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.peers = append(t.peers, make([]peerTraffic, max(int(peer)+1-len(t.peers), 0))...)
	t.all.Change(calls, now)
	t.peers[peer].Change(calls, now)
	t.peers[peer].bytes += bytes
	t.bytes += bytes
	if t.first.IsZero() {
		t.first = now
	}
	if bytes > 0 {
		t.last = now
	}
}

// Span returns when the first fetch began and the latest ended, or false if none has.
func (t *Traffic) Span() (first, last time.Time, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.first, t.last, !t.last.IsZero()
}

// Seconds returns for how long at least one fetch has been open.
func (t *Traffic) Seconds() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all.Until(time.Now()).Seconds()
}

// telling is how many bytes show a link's rate, however short a time they take.
const telling = 32 << 20

// rate returns the bytes that have come for each second of open fetches, or zero if those were too brief to tell. The
// link is at least that fast.
func (t *Traffic) rate() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if open := t.all.Until(time.Now()); open >= probeTime || t.bytes >= telling {
		return float64(t.bytes) / open.Seconds()
	}
	return 0
}

// Peers returns the totals for each peer.
func (t *Traffic) Peers() (totals meter.Peers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, peer := range t.peers {
		totals.Bytes = append(totals.Bytes, peer.bytes)
		totals.Milliseconds = append(totals.Milliseconds, peer.Until(time.Now()).Milliseconds())
	}
	return totals
}
