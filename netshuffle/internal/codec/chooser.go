package codec

import (
	"math"
	"net/netip"
	"sync"
	"time"
)

const (
	// ProbeSize is how much of a frame is tried with each method.
	ProbeSize = 32 << 10
	// probeEvery is the number of bytes between probes.
	probeEvery = 16 << 20
	// rawTrialEvery is the number of compressed bytes after which one reply
	// goes raw, as the only way to see whether the link outruns the codec.
	rawTrialEvery = 128 << 20
	// slowLink is how many times longer than its encoding a frame must take on
	// the link for such trials to be pointless.
	slowLink = 8
	// roundTripWork scales the encoder's time to that of both ends, with a
	// margin that leaves a close call to raw frames.
	roundTripWork = 2.5
	// paceDrift is how fast a codec's best pace is forgotten.
	paceDrift = 1.05

	unmeasuredLink Pace = 8   // 1 Gbit/s
	memoryLink     Pace = 0.2 // a copy within one host
)

// Shrinks reports whether an encoding saves enough to be worth decoding.
func Shrinks(size, encodedSize int) bool { return encodedSize < size-size/32-16 }

// Policy is what a Chooser may pick from.
type Policy struct {
	Raw, S2, Zstd bool
	Stride        int // the record size, or 0
	Cores         int // how many frames can be encoded at once without starving other work
}

// Chooser picks the method that moves a node's frames fastest, from measured
// ratios, codec paces and the pace to each peer. It reads no clock, and is safe for
// concurrent use.
type Chooser struct {
	policy  Policy
	allowed []Method

	mu         sync.Mutex
	clock      sharedClock
	links      map[netip.Addr]*linkMeter
	guess      Pace // for a peer without samples: the latest estimate of another
	ratio      [methodCount]float64
	pace       [methodCount]Pace
	untilProbe int
}

// NewChooser returns a Chooser that has measured nothing yet.
func NewChooser(policy Policy) *Chooser {
	c := &Chooser{
		policy: policy,
		ratio:  [methodCount]float64{1, 1, 1, 1, 1},
		pace:   [methodCount]Pace{S2: 2, Zstd: 8, ColumnsS2: 0.7, ColumnsZstd: 3},
		links:  map[netip.Addr]*linkMeter{},
		guess:  unmeasuredLink,
	}
	for method := S2; method < methodCount; method++ {
		fits := !method.usesColumns() || 1 < policy.Stride && policy.Stride <= MaxStride
		if fits && (method.usesZstd() && policy.Zstd || !method.usesZstd() && policy.S2) {
			c.allowed = append(c.allowed, method)
		}
	}
	return c
}

// Reply follows one reply from its first frame to its acknowledgement.
type Reply struct {
	link  *linkMeter
	share time.Duration
	trial bool
	coded bool
}

// Begin starts a reply to peer at time now. If the link is only a copy within this host, it starts with one fast
// sample, which real samples later push out.
func (c *Chooser) Begin(now time.Duration, peer netip.Addr, inMemory bool) Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	link := c.links[peer]
	if link == nil {
		link = &linkMeter{untilTrial: rawTrialEvery / 16}
		c.links[peer] = link
	}
	if inMemory && len(link.samples) == 0 {
		link.samples = append(link.samples, memoryLink)
	}
	reply := Reply{link: link, share: c.clock.advance(now, +1)}
	if link.untilTrial <= 0 {
		reply.trial = true
		link.untilTrial = rawTrialEvery
	}
	return reply
}

// End finishes a reply of which wireBytes were acknowledged: 0 if it failed.
func (c *Chooser) End(reply Reply, now time.Duration, wireBytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if took := c.clock.advance(now, -1) - reply.share; wireBytes > 0 {
		reply.link.record(wireBytes, took, reply.coded)
		c.guess = reply.link.pace(c.guess)
	}
}

// Probes counts size more bytes, and returns the methods to try on a sample of
// them and report to Probed. Nearly always there are none.
func (c *Chooser) Probes(size int) []Method {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.untilProbe > 0 {
		c.untilProbe -= size
		return nil
	}
	// A tiny sample says little, so the next probe comes sooner after it.
	c.untilProbe = probeEvery / ProbeSize * min(size, ProbeSize)
	return c.allowed
}

// Probed records what method made of a sample.
func (c *Chooser) Probed(method Method, size, encodedSize int, took time.Duration) {
	c.mu.Lock()
	c.ratio[method] = float64(encodedSize) / float64(size)
	c.mu.Unlock()
	c.Encoded(method, size, encodedSize, took)
}

// Encoded records what method made of a frame.
func (c *Chooser) Encoded(method Method, size, encodedSize int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if Shrinks(size, encodedSize) {
		// Preemption and cold caches only ever add time, so the best pace counts.
		c.pace[method] = min(Pace(took)/Pace(size), c.pace[method]*paceDrift)
	} else if c.ratio[method] < 0.9 {
		c.untilProbe -= 8 * size // the data may have changed
	}
}

// Choose returns the method for the next size bytes of reply.
func (c *Chooser) Choose(reply *Reply, size int) Method {
	if reply.trial {
		return Raw
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	link := reply.link.pace(c.guess)
	best := Raw
	lowest := Pace(math.Inf(1))
	if c.policy.Raw {
		lowest = link * 0.95
	}
	for _, method := range c.allowed {
		cost := link * Pace(c.ratio[method])
		if c.policy.Raw {
			cost += c.work(method)
		}
		if cost <= lowest {
			best = method
			lowest = cost
		}
	}
	if best != Raw {
		reply.coded = true
		if c.policy.Raw && link*Pace(c.ratio[best]) < slowLink*c.work(best) {
			reply.link.untilTrial -= size
		}
	}
	return best
}

func (c *Chooser) work(method Method) Pace {
	return c.pace[method] * roundTripWork / Pace(max(1, c.policy.Cores))
}
