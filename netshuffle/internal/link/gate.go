package link

import (
	"sync"
	"time"
)

// handshakeGrace is how long a client that has not proved itself is safe from
// eviction, and so how long silent strays can keep a full gate shut.
const handshakeGrace = time.Second

// gate bounds the accepted links. When it is full, a newcomer takes the seat
// that has been idle longest, or is told to try again.
type gate struct {
	mu      sync.Mutex
	limit   int
	seats   map[*seat]struct{}
	crowded bool // someone was turned away, so the next link to finish must leave
	closed  bool
}

type seat struct {
	gate      *gate
	hangUp    func()
	evictable time.Time // from when; zero while a request is being served
}

func newGate(limit int) *gate { return &gate{limit: limit, seats: map[*seat]struct{}{}} }

// admit returns a seat, or nil if there is none to be had.
func (g *gate) admit(hangUp func()) *seat {
	newcomer, evicted := g.swap(hangUp)
	if evicted != nil {
		evicted()
	}
	return newcomer
}

func (g *gate) swap(hangUp func()) (newcomer *seat, evicted func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, nil
	}
	now := time.Now()
	if len(g.seats) >= g.limit {
		var oldest *seat
		for s := range g.seats {
			if !s.evictable.IsZero() && !s.evictable.After(now) && (oldest == nil || s.evictable.Before(oldest.evictable)) {
				oldest = s
			}
		}
		if oldest == nil {
			g.crowded = true
			return nil, nil
		}
		delete(g.seats, oldest)
		evicted = oldest.hangUp
	}
	newcomer = &seat{gate: g, hangUp: hangUp, evictable: now.Add(handshakeGrace)}
	g.seats[newcomer] = struct{}{}
	return newcomer, evicted
}

// close hangs up on everyone and admits nobody else.
func (g *gate) close() {
	g.mu.Lock()
	seats := g.seats
	g.seats, g.closed = nil, true
	g.mu.Unlock()
	for s := range seats {
		s.hangUp()
	}
}

// update applies change and reports true, unless the seat has been taken away.
func (s *seat) update(change func()) bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if _, seated := s.gate.seats[s]; !seated {
		return false
	}
	change()
	return true
}

func (s *seat) work() bool { return s.update(func() { s.evictable = time.Time{} }) }

func (s *seat) leave() { s.update(func() { delete(s.gate.seats, s) }) }

func (s *seat) rest() (stays bool) {
	s.update(func() {
		stays, s.gate.crowded = !s.gate.crowded, false
		s.evictable = time.Now()
	})
	return stays
}
