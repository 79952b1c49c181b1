package netprobe

import (
	"context"
	"math"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	readSize = 256 << 10
	// In an even flood, a stream is at most creditsAhead credits ahead of the slowest. A credit is what the stream is
	// expected to bring in creditTime, and at least minCredit bytes.
	creditsAhead = 4
	creditTime   = 25 * time.Millisecond
	minCredit    = 4 << 10
)

// Timing divides a flood. The streams open their windows during WarmUp, and are measured during Window. They go on
// during Linger, so that other hosts, which may have started later, are measured under the same load.
type Timing struct{ WarmUp, Window, Linger time.Duration }

// Total returns how long a flood takes.
func (t Timing) Total() time.Duration { return t.WarmUp + t.Window + t.Linger }

// Stream is a connection to open, from an endpoint of this host to a peer's.
type Stream struct {
	From *Endpoint
	Peer netip.AddrPort
}

// Flood receives on all streams at once, and returns the bytes per second of each. A stream that fails counts with
// what it has brought. If evenRate is not zero, all streams keep the pace of the slowest, and are expected to bring at
// most about that rate together.
func Flood(ctx context.Context, streams []Stream, timing Timing, evenRate float64) (rates []float64) {
	opens := time.Now().Add(timing.WarmUp)
	ctx, cancel := context.WithTimeout(ctx, timing.Total())
	defer cancel()
	var step *lockStep
	firstCredit := uint64(math.MaxUint64)
	if evenRate > 0 && len(streams) > 0 {
		credit := max(evenRate*creditTime.Seconds()/float64(len(streams)), minCredit)
		step = &lockStep{credit: int64(credit), conns: make([]atomic.Pointer[net.TCPConn], len(streams))}
		firstCredit = uint64(creditsAhead * step.credit)
	}
	gauges := make([]gauge, len(streams))
	var all sync.WaitGroup
	for i, s := range streams {
		gauges[i] = gauge{opens: opens, closes: opens.Add(timing.Window), first: opens}
		all.Go(func() {
			conn, err := s.From.dial(ctx, s.Peer, firstCredit)
			if err != nil {
				return
			}
			if step != nil {
				step.conns[i].Store(conn)
			}
			buffer := make([]byte, readSize)
			for received := int64(0); err == nil; {
				var n int
				n, err = conn.Read(buffer)
				gauges[i].add(n, time.Now())
				step.advance(received, received+int64(n))
				received += int64(n)
			}
		})
	}
	all.Wait()
	<-ctx.Done()
	for _, g := range gauges {
		rates = append(rates, g.rate())
	}
	return rates
}

// gauge measures a stream from its last read before a window to its first read after it. Bytes come in bursts of up
// to 64 KiB, and on a slow link the window's own edges would cut one more or one less.
type gauge struct {
	opens, closes time.Time
	first, last   time.Time
	bytes         int64
}

func (g *gauge) add(bytes int, now time.Time) {
	switch {
	case now.Before(g.opens):
		g.first = now
	case g.last.Before(g.closes):
		g.bytes += int64(bytes)
		g.last = now
	}
}

func (g *gauge) rate() float64 {
	return float64(g.bytes) / max(g.last.Sub(g.first), g.closes.Sub(g.first)).Seconds()
}

// lockStep gives all streams another credit whenever the slowest has used one up.
type lockStep struct {
	credit int64
	conns  []atomic.Pointer[net.TCPConn]
	// finished counts the streams that have used up each of the credits under way.
	finished [creditsAhead]atomic.Int64
}

// advance notes that a stream's bytes have grown. A nil lockStep ignores that.
func (s *lockStep) advance(before, after int64) {
	if s == nil {
		return
	}
	for used := before / s.credit; used < after/s.credit; used++ {
		if s.finished[used%creditsAhead].Add(1)%int64(len(s.conns)) != 0 {
			continue
		}
		for i := range s.conns {
			_ = grant(s.conns[i].Load(), uint64(s.credit)) // a stream that has failed stops them all
		}
	}
}
