package link

import (
	"sync"
	"time"
)

// handshakeGrace is how long a client that has not yet shown the token is safe from eviction. It is thus also how long
// stray clients that send nothing can keep a full gate shut.
const handshakeGrace = time.Second

// gate bounds the accepted links. When it is full, a newcomer takes the slot
// of an idle link, or is told to try again.
type gate struct {
	mu      sync.Mutex
	limit   int
	slots   map[*slot]struct{}
	refused bool // someone was turned away, so the next link to finish must leave
	closed  bool
}

type slot struct {
	gate      *gate
	hangUp    func()
	evictable time.Time // when the link may first be evicted; zero while a request is being served
	usage     Usage
}

func newGate(limit int) *gate { return &gate{limit: limit, slots: map[*slot]struct{}{}} }

// admit returns a slot, or nil if there is none to be had.
func (g *gate) admit(hangUp func()) *slot {
	newcomer, evicted := g.swap(hangUp)
	if evicted != nil {
		evicted()
	}
	return newcomer
}

func (g *gate) swap(hangUp func()) (newcomer *slot, evicted func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, nil
	}
	now := time.Now()
	if len(g.slots) >= g.limit {
		var victim *slot
		for s := range g.slots {
			due := !s.evictable.IsZero() && !s.evictable.After(now)
			if due && (victim == nil || s.usage.ClosesBefore(victim.usage, now)) {
				victim = s
			}
		}
		if victim == nil {
			g.refused = true
			return nil, nil
		}
		delete(g.slots, victim)
		evicted = victim.hangUp
	}
	newcomer = &slot{gate: g, hangUp: hangUp, evictable: now.Add(handshakeGrace), usage: Usage{Opened: now}}
	g.slots[newcomer] = struct{}{}
	return newcomer, evicted
}

// close hangs up on everyone and admits nobody else.
func (g *gate) close() {
	g.mu.Lock()
	slots := g.slots
	g.slots = nil
	g.closed = true
	g.mu.Unlock()
	for s := range slots {
		s.hangUp()
	}
}

// update applies change and reports true, unless the slot has been taken away.
func (s *slot) update(change func()) bool {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	if _, present := s.gate.slots[s]; !present {
		return false
	}
	change()
	return true
}

func (s *slot) markBusy() bool { return s.update(func() { s.evictable = time.Time{} }) }

func (s *slot) leave() { s.update(func() { delete(s.gate.slots, s) }) }

func (s *slot) markIdle() (stays bool) {
	s.update(func() {
		stays = !s.gate.refused
		s.gate.refused = false
		s.evictable = time.Now()
		s.usage.IdleSince = s.evictable
	})
	return stays
}
