// Package peers defines the network that a worker needs to reach other workers. Package shufflenet provides one, so a
// program whose jobs have no peers does not have to link it.
package peers

import (
	"context"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/exchange"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// Network starts a worker's node.
type Network func(Options) (Node, error)

// Options describes a node. See netshuffle.Options.
type Options struct {
	Listen                 string
	Token                  auth.Token
	Store                  *runstore.Store
	Transport, Compression string
	Budget                 mem.Budget
	Peers                  int
	RecordSize             int // 1 if the records vary in size
	LinkSpeed              int64
	IdleTimeout            time.Duration
	Warn                   func(string)
}

// Node serves a worker's runs to its peers, and fetches theirs. Its methods are those of netshuffle.Node.
type Node interface {
	exchange.Network
	Ping(ctx context.Context, peer string) error
	// FirewallHint tells the user what to do about a peer that does not answer.
	FirewallHint() string
	Silence(peer string) time.Duration
	Forget(peer string)
	Port() int
	Stats() Stats
	Close() error
}

// Stats counts what a node has moved so far.
type Stats struct {
	resultfile.Shuffle
	SentWireBytes, LostPackets, DroppedPackets int64
}
