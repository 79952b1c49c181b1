package disk

import "time"

// The bounds of a device's depth, which is how many requests it is given at once. Reads and writes each have their own.
const (
	MinDepth = 4
	MaxDepth = 128
)

const (
	// minTimed is the least size of a request that says anything about a device's rate.
	minTimed = 32 << 10
	// A round that has doubled the depth must beat the one before by rising, or the depth stays.
	rising = 1.25
	// A round shows what a depth can do only if the mean number of requests under way was this share of it.
	filled = 0.75
)

// Direction tells reads from writes.
type Direction int

// The directions.
const (
	Reads Direction = iota
	Writes
)

// depthGauge finds the depth at which a device's rate stops rising. One disk is busy with a few requests, and more of
// them only make it seek and keep urgent ones waiting. An array of NVMe drives, or a remote volume, needs dozens.
//
// The gauge times rounds of twice as many requests as the depth, and doubles the depth after each round that was faster
// than the one before. It reads no clock, and is not safe for concurrent use.
type depthGauge struct {
	doublings int
	best      float64 // bytes a second, in the round that led to the last doubling
	underWay  int
	changed   time.Time
	round     round
}

type round struct {
	requests int
	bytes    int64
	// busy is the time with a request under way, and queued the sum of all the requests' times.
	busy, queued time.Duration
}

func (g *depthGauge) depth() int { return MinDepth << g.doublings }

// change notes that a request begins, or with -1 that one ends.
func (g *depthGauge) change(requests, bytes int, now time.Time) {
	if passed := now.Sub(g.changed); g.underWay > 0 && passed > 0 {
		g.round.busy += passed
		g.round.queued += passed * time.Duration(g.underWay)
	}
	g.changed = now
	g.underWay += requests
	if requests > 0 {
		return
	}
	g.round.requests++
	g.round.bytes += int64(bytes)
	if g.round.requests >= 2*g.depth() && g.round.busy > 0 {
		g.endRound()
	}
}

func (g *depthGauge) endRound() {
	rate := float64(g.round.bytes) / g.round.busy.Seconds()
	meanDepth := float64(g.round.queued) / float64(g.round.busy)
	if meanDepth >= filled*float64(g.depth()) && rate > rising*g.best && g.depth() < MaxDepth {
		g.best = rate
		g.doublings++
	}
	g.round = round{}
}

// Depth returns how many requests a device should have under way. It never falls.
func (s *Disks) Depth(device Device, direction Direction) int {
	depth, _ := s.load(device, direction)
	return depth
}

func (s *Disks) load(device Device, direction Direction) (depth, underWay int) {
	if s == nil {
		return MinDepth, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &s.of(device).gauges[direction]
	return g.depth(), g.underWay
}
