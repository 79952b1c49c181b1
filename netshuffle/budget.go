package netshuffle

import (
	"syscall"

	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

const (
	minMemory = 8_000_000
	minWindow = 128 << 10
	// A window is windowStep for each thread or Gbit/s, and no less than usualWindow where memory is ample.
	// Where it is not, connections come first: the least window leaves room for about roomFor of them.
	usualWindow = 1 << 20
	windowStep  = 32 << 10
	maxWindow   = 4 << 20
	roomFor     = 64
	// leastTransfers is what even one thread needs to keep many peers' disks and links busy.
	leastTransfers = 16
	// lanesPerGigabit leaves a margin over the connections that fill a link, as each is capped by one core.
	lanesPerGigabit = 2
	leastLanes      = 8

	// readSize is the size of the buffers that an Extent's Reader fills.
	readSize = 1 << 20
	// The listener, and a connection that is being turned away.
	spareSockets = 2
)

// cost is what a transport takes of a node's memory, beside frames and windows.
type cost struct {
	link     int // what one end holds while it is idle
	transfer int
	windowed bool // a transfer holds a window, at each end
	// overlap is how many transfers from a peer hide each other's round trips. More cost TCP nothing, but make each of
	// QUIC's connections less efficient.
	overlap int
}

var costs = map[Transport]cost{
	QUIC: {link: 96 << 10, windowed: true, overlap: 2},
	TLS:  {link: 48 << 10, transfer: link.BatchSize, overlap: 4},
	TCP:  {link: 24 << 10, overlap: 4},
}

func (c cost) ofTransfer(window int) int {
	if !c.windowed {
		window = 0
	}
	return codec.MaxFrame + c.transfer + window
}

// budget divides a node's memory. A quarter of it is for reads, unless that would leave under 8 MiB. Of the rest, a
// quarter is for codecs and, in each direction, a quarter for transfers and an eighth for links. What these do not need
// is for reads too. No part grows with the number of peers. Links and transfers are counted for each direction.
type budget struct {
	coders    int
	links     int // open, whether idle or not
	transfers int // in progress, each with a frame and, over QUIC, a window
	perPeer   int // of those transfers, from one address of a peer
	window    int
	// allowances is how many times the throttle's allowance may be under way from one peer.
	allowances int
	reads      int // buffers of readSize, which all transfers share
}

func newBudget(o Options) budget {
	memory := int(max(o.Memory, minMemory))
	quarter := max(memory*3/4, min(memory, 8<<20)) / 4
	c := costs[o.Transport]
	leastWindow := clamp(quarter/roomFor, 2*minWindow, usualWindow)
	// Threads that the memory cannot serve are left out, so that more of them never shrink anything.
	var lanes, transfers, window int
	for threads := max(o.Threads, 1); threads > 0; threads-- {
		lanes, transfers, window = wanted(c, threads, o.LinkSpeed)
		window = max(window, leastWindow)
		if transfers*c.ofTransfer(window) <= quarter {
			break
		}
	}
	var b budget
	b.coders = clamp(quarter/codec.CoderMemory, 1, o.Threads)
	b.links = clamp((o.MaxSockets-spareSockets)/2, 1, quarter/2/c.link)
	b.transfers = min(transfers, quarter/c.ofTransfer(minWindow), b.links)
	if c.windowed {
		b.window = clamp(quarter/b.transfers-c.ofTransfer(0), minWindow, window)
	}
	// One stalled peer must never hold every transfer.
	b.perPeer = clamp(max(c.overlap, lanes/max(1, o.Peers)), 1, max(1, b.transfers/2))
	b.allowances = max(2, lanes/max(1, o.Peers))
	b.reads = (memory - b.coders*codec.CoderMemory - 2*(b.links*c.link+b.transfers*c.ofTransfer(b.window))) / readSize
	return b
}

// wanted returns what so many threads could use on a link of that speed. Lanes are the transfers that work at once.
func wanted(c cost, threads int, linkSpeed int64) (lanes, transfers, window int) {
	gigabits := int(linkSpeed / 1e9)
	lanes = threads
	if gigabits > 0 {
		lanes = min(threads, max(leastLanes, lanesPerGigabit*gigabits))
	}
	transfers = leastTransfers + c.overlap*(lanes-1)
	return lanes, transfers, min(max(threads, gigabits)*windowStep, maxWindow)
}

func clamp(value, low, high int) int { return max(low, min(value, high)) }

func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1024
	}
	return int(min(limit.Cur, 1<<20))
}
