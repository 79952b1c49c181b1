package netshuffle

import (
	"syscall"

	"github.com/dsort/dsort/netshuffle/internal/codec"
)

const (
	minMemory = 8_000_000
	minWindow = 128 << 10
	// A window has windowStep bytes for each thread or each Gbit/s, and at least usualWindow if memory is ample. If
	// memory is short, connections matter more than windows, so a window shrinks until about roomFor of them fit.
	usualWindow = 1 << 20
	windowStep  = 32 << 10
	maxWindow   = 4 << 20
	roomFor     = 64
	// minTransfers is what even one thread needs to keep many peers' disks and links busy.
	minTransfers = 16
	// fewestTransfers is how many must still fit when the links of many peers take the transfers' memory.
	fewestTransfers = 4
	// lanesPerGigabit leaves a margin over the connections that fill a link, as each is capped by one core.
	lanesPerGigabit = 2
	minLanes        = 8

	// readSize is the size of the buffers that an Extent's Reader fills.
	readSize = 1 << 20
	// spareSockets is for the listener, and for a connection that is being turned away.
	spareSockets = 2
)

// ofTransfer returns the memory that one end of a transfer takes.
func (d driver) ofTransfer(window int) int {
	if !d.windowed {
		window = 0
	}
	return codec.MaxFrame + d.transferMemory + window
}

// budget divides a node's memory. A quarter of it is for reads, unless that would leave under 8 MiB. Of the rest, a
// quarter is for codecs and, in each direction, a quarter is for transfers and an eighth for links. Reads also get
// whatever those parts do not need. If the links' part is too small for one link to each peer, it grows at the expense
// of reads and then of transfers, because a handshake costs more than the short requests that many peers get. The
// fields links and transfers count one direction.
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
	d := o.Transport.driver()
	baseWindow := clamp(quarter/roomFor, 2*minWindow, usualWindow)
	// Threads that the memory cannot serve are not counted, so that adding threads never shrinks a window or a limit.
	var lanes, transfers, window int
	for threads := max(o.Threads, 1); threads > 0; threads-- {
		lanes, transfers, window = wanted(d, threads, o.LinkSpeed)
		window = max(window, baseWindow)
		if transfers*d.ofTransfer(window) <= quarter {
			break
		}
	}
	var b budget
	b.coders = clamp(quarter/codec.CoderMemory, 1, o.Threads)
	oneWay := (memory - b.coders*codec.CoderMemory) / 2
	mostLinks := (oneWay - fewestTransfers*d.ofTransfer(minWindow)) / d.linkMemory
	b.links = clamp((o.MaxSockets-spareSockets)/2, 1, clamp(o.Peers, quarter/2/d.linkMemory, mostLinks))
	forTransfers := min(quarter, oneWay-b.links*d.linkMemory)
	b.transfers = min(transfers, forTransfers/d.ofTransfer(minWindow), b.links)
	if d.windowed {
		b.window = clamp(forTransfers/b.transfers-d.ofTransfer(0), minWindow, window)
	}
	// One stalled peer must never hold every transfer, and a second link to one peer must not close another's only one.
	peers := max(1, o.Peers)
	b.perPeer = clamp(max(d.overlap, lanes/peers), 1, min(b.transfers/2, b.links/peers))
	b.allowances = max(2, lanes/peers)
	b.reads = 2 * (oneWay - b.links*d.linkMemory - b.transfers*d.ofTransfer(b.window)) / readSize
	return b
}

// wanted returns what the given threads could use on a link of the given speed. A lane is a transfer that keeps one
// thread busy.
func wanted(d driver, threads int, linkSpeed int64) (lanes, transfers, window int) {
	gigabits := int(linkSpeed / 1e9)
	lanes = threads
	if gigabits > 0 {
		lanes = min(threads, max(minLanes, lanesPerGigabit*gigabits))
	}
	transfers = minTransfers + d.overlap*(lanes-1)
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
