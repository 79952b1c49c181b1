package netshuffle

import (
	"syscall"

	"github.com/dsort/dsort/netshuffle/internal/codec"
)

const (
	minMemory = 8_000_000
	minWindow = 128 << 10
	maxWindow = 4 << 20

	// readSize is the size of the buffers that an Extent's Reader fills.
	readSize = 1 << 20
	// What one end of a link holds while it is idle.
	quicLinkMemory = 96 << 10
	tcpLinkMemory  = 24 << 10
	// The listener, and a connection that is being turned away.
	spareSockets = 2
)

// budget divides a node's memory. A quarter of it is for reads, unless that would leave under 8 MiB. Of the rest, a
// quarter is for codecs and, in each direction, a quarter for transfers and an eighth for links. What these do not need
// is for reads too. No part grows with the number of peers. Links and transfers are counted for each direction.
type budget struct {
	coders    int
	links     int // open, whether idle or not
	transfers int // in progress, each with a frame and, over QUIC, a window
	perPeer   int // of those transfers, from one peer
	window    int
	// allowances is how many times the throttle's allowance may be under way from one peer.
	allowances int
	reads      int // buffers of readSize, which all transfers share
}

func newBudget(o Options) budget {
	memory := int(max(o.Memory, minMemory))
	quarter := max(memory*3/4, min(memory, 8<<20)) / 4
	// Two transfers from a peer hide each other's round trips. More cost TCP
	// nothing, but make each of QUIC's connections less efficient.
	linkMemory, transferMemory, overlap := tcpLinkMemory, codec.MaxFrame, 4
	if o.Transport == QUIC {
		linkMemory, transferMemory, overlap = quicLinkMemory, codec.MaxFrame+minWindow, 2
	}
	var b budget
	b.coders = clamp(quarter/codec.CoderMemory, 1, o.Threads)
	b.links = clamp((o.MaxSockets-spareSockets)/2, 1, quarter/2/linkMemory)
	b.transfers = min(quarter/transferMemory, max(16, 4*o.Threads), b.links)
	b.window = clamp(quarter/b.transfers-codec.MaxFrame, minWindow, maxWindow)
	// One stalled peer must never hold every transfer.
	b.perPeer = clamp(max(overlap, o.Threads/max(1, o.Peers)), 1, max(1, b.transfers/2))
	b.allowances = max(2, o.Threads/max(1, o.Peers))

	if o.Transport == QUIC {
		transferMemory = codec.MaxFrame + b.window
	}
	b.reads = (memory - b.coders*codec.CoderMemory - 2*(b.links*linkMemory+b.transfers*transferMemory)) / readSize
	return b
}

func clamp(value, low, high int) int { return max(low, min(value, high)) }

func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<20))
}
