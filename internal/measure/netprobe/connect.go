package netprobe

import (
	"context"
	"io"
	"net/netip"
	"time"
)

// Reach says how far a TCP connection to a peer gets.
type Reach int

// The reaches, from the least.
const (
	Blocked   Reach = iota // no connection, or not one byte over it
	SmallOnly              // one byte came, and full-size packets did not
	Open
)

const (
	// fullSizeBytes fill a few packets of the largest MTU.
	fullSizeBytes = 32 << 10
	// TCP sends a lost SYN again after a second. Several short tries get past more loss than one long try.
	connectTries   = 3
	connectTimeout = 1500 * time.Millisecond
)

// Connect finds out how far a connection to a peer's TCP port gets.
func (e *Endpoint) Connect(ctx context.Context, peer netip.AddrPort) (best Reach) {
	for try := 1; try <= connectTries && best != Open; try++ {
		best = max(best, e.connectOnce(ctx, peer, connectTimeout))
	}
	return best
}

func (e *Endpoint) connectOnce(ctx context.Context, peer netip.AddrPort, timeout time.Duration) Reach {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := e.dial(ctx, peer, 1)
	if err == nil {
		_, err = io.CopyN(io.Discard, conn, 1)
	}
	if err != nil {
		return Blocked
	}
	if grant(conn, fullSizeBytes) != nil {
		return Blocked
	}
	// Any byte will do. On a slow link that many peers try at once, the rest may take long.
	if _, err := io.CopyN(io.Discard, conn, 1); err != nil {
		return SmallOnly
	}
	return Open
}
