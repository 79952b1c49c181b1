package netshuffle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// closeGrace is how long Close waits for receivers to acknowledge replies.
const closeGrace = 300 * time.Millisecond

var errClosed = errors.New("the node is closed")

// Node serves a Store and fetches from other nodes. It is safe for concurrent use.
type Node struct {
	accepted atomic.Int64 // links
	options  Options
	budget   budget
	endpoint link.Endpoint
	pool     *pool
	chooser  *codec.Chooser
	coders   chan *codec.Coder
	frames   link.Buffers
	reads    link.Buffers // for an Extent's Reader
	started  time.Time

	sending  chan struct{}       // holds a token for each transfer being served
	reading  chan struct{}       // holds a token for each buffer of reads that is in use
	replying *semaphore.Weighted // holds 1 for each reply not yet acknowledged
	grace    time.Duration       // closeGrace, except in tests
	closing  chan struct{}
	close    func() error

	bytes, wireBytes, sentBytes, sentWireBytes atomic.Int64
	codecBytes, sendfileBytes, requests        atomic.Int64
	lostPackets, droppedPackets                atomic.Int64
	codecTime                                  meter.Timer
}

// Stats counts what a node has done since it started.
type Stats struct {
	Bytes, WireBytes         int64 // fetched: before and after the codec, the latter with frame headers
	SentBytes, SentWireBytes int64 // served: before and after the codec
	CodecBytes               int64 // served bytes that went through a codec, probes included
	SendfileBytes            int64 // served bytes that the kernel sent straight from a file
	Requests                 int64 // calls of Fetch that a peer has answered in full
	// LostPackets counts what the link lost while the node served: QUIC's packets, or TCP's retransmissions on Linux.
	LostPackets int64
	// DroppedPackets counts QUIC's packets that went missing while their receiver, on Linux, had no room for them.
	// They are not among LostPackets.
	DroppedPackets int64
	// CodecSeconds is the CPU time of encoding and decoding.
	CodecSeconds float64
}

const allReplies = 1 << 40

// Listen starts a node.
func Listen(options Options) (*Node, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("netshuffle: %w", err)
	}
	budget := newBudget(options)
	n := &Node{
		options:  options,
		budget:   budget,
		chooser:  codec.NewChooser(options.policy(budget.coders)),
		coders:   make(chan *codec.Coder, budget.coders),
		started:  time.Now(),
		sending:  make(chan struct{}, budget.transfers),
		reading:  make(chan struct{}, budget.reads),
		frames:   link.Buffers{Size: codec.MaxFrame},
		reads:    link.Buffers{Size: readSize},
		grace:    closeGrace,
		replying: semaphore.NewWeighted(allReplies),
		closing:  make(chan struct{}),
	}
	n.close = sync.OnceValue(n.shutDown)
	for range budget.coders {
		n.coders <- new(codec.Coder)
	}
	n.endpoint, err = options.Transport.driver().listen(link.Config{
		Listen:      options.Listen,
		Token:       auth.Token(options.Token),
		Protocol:    link.Protocol,
		Timeout:     options.IdleTimeout + 2*n.heartbeat(), // a stall may start just before a heartbeat
		Window:      budget.window,
		MaxAccepted: budget.links,
		Warn:        options.Warn,
		Serve:       n.serve,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the shuffle port: %w", err)
	}
	n.pool = newPool(n.endpoint, budget, options.IdleTimeout)
	return n, nil
}

// heartbeat returns how often this node sends a Wait frame to a receiver that is waiting for its turn.
func (n *Node) heartbeat() time.Duration { return max(n.options.IdleTimeout/8, time.Millisecond) }

// Port returns the port on which the node listens.
func (n *Node) Port() int { return n.endpoint.Port() }

// Stats returns the counts so far.
func (n *Node) Stats() Stats {
	return Stats{
		Bytes: n.bytes.Load(), WireBytes: n.wireBytes.Load(),
		SentBytes: n.sentBytes.Load(), SentWireBytes: n.sentWireBytes.Load(),
		CodecBytes: n.codecBytes.Load(), SendfileBytes: n.sendfileBytes.Load(),
		Requests: n.requests.Load(), LostPackets: n.lostPackets.Load(), DroppedPackets: n.droppedPackets.Load(),
		CodecSeconds: n.codecTime.Seconds(),
	}
}

// Forget drops the connections to a peer that has died or restarted, and fails
// the calls to it that are in progress. A later call dials again.
func (n *Node) Forget(peer string) {
	for address := range strings.SplitSeq(peer, ",") {
		n.pool.forget(address)
	}
}

// Close fails the node's own calls, gives receivers a moment to acknowledge the
// replies under way, and closes every connection. Once it has returned, the
// Store and its extents are no longer used.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.pool.close()
	ctx, cancel := context.WithTimeout(context.Background(), n.grace)
	defer cancel()
	_ = n.replying.Acquire(ctx, allReplies) // a receiver that takes longer gets an error
	close(n.closing)
	return n.endpoint.Close()
}

// coding calls code, and adds its CPU time to CodecSeconds.
func (n *Node) coding(code func()) {
	n.codecTime.Add(meter.OnThread(code))
}
