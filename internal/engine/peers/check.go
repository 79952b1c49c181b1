package peers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// checkedPeers is enough to find a closed port or a split network. To try them all would take a handshake for
	// each pair of workers before any work, and most of those links would be closed again before their first use.
	checkedPeers = 16
	// The pause between two pings grows, since a peer that refuses the first may only be changing its transport.
	firstPause   = 5 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// Check returns an error if one of a few peers does not answer within the timeout. The addresses are by worker, and
// empty for those that are absent.
func Check(ctx context.Context, node Node, addresses []string, self int, timeout time.Duration) error {
	peers := peersToCheck(addresses, self)
	return parallel.Each(ctx, checkedPeers, len(peers), func(_, i int) error {
		return ping(ctx, node, peers[i], timeout)
	})
}

// peersToCheck returns the next peers after self that are present, so that every worker is tried equally often.
func peersToCheck(addresses []string, self int) (peers []string) {
	for i := 1; i < len(addresses) && len(peers) < checkedPeers; i++ {
		if address := addresses[(self+i)%len(addresses)]; address != "" {
			peers = append(peers, address)
		}
	}
	return peers
}

func ping(ctx context.Context, node Node, address string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	failure := fmt.Errorf("no answer from peer %s; %s", address, node.FirewallHint())
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := node.Ping(ctx, address)
		if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			failure = err
		}
		if !parallel.Pause(ctx, pause) {
			return failure
		}
	}
}
