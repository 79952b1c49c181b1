package link

import (
	"sync/atomic"
	"time"
)

const (
	// maxBacklog is half of the 256 packets that quic-go queues for a connection before it drops the rest. A queue
	// keeps the memory of its greatest length, even while its link is idle.
	maxBacklog = 128
	// backlogTimeout bounds the wait, since packets that reach no connection are never counted as taken.
	backlogTimeout = 250 * time.Millisecond
	backlogPoll    = 20 * time.Microsecond
)

// backlog counts the packets that a socket has handed to its one connection. While the connection lags behind, new
// packets are left in the socket's buffer, which is far larger than quic-go's queue.
type backlog struct {
	taken    atomic.Pointer[func() uint64] // bytes that the connection has taken off its queue
	overruns atomic.Uint64                 // waits that ran out

	packets, bytes uint64
	ends           [maxBacklog]uint64 // bytes, as it stood after each of the latest packets
}

func (b *backlog) keepPaceWith(taken func() uint64) { b.taken.Store(&taken) }

func (b *backlog) add(size int) {
	b.bytes += uint64(size)
	b.ends[b.packets%maxBacklog] = b.bytes
	b.packets++
}

// awaitRoom returns once the queue can take so many more packets. quic-go has no signal for that, so it polls.
func (b *backlog) awaitRoom(packets int) {
	taken := b.taken.Load()
	due := b.ends[(b.packets+uint64(packets)-1)%maxBacklog]
	if taken == nil || (*taken)() >= due {
		return
	}
	for start := time.Now(); (*taken)() < due; time.Sleep(backlogPoll) {
		if time.Since(start) > backlogTimeout {
			b.overruns.Add(1)
			b.bytes = (*taken)()
			b.ends = [maxBacklog]uint64{}
			return
		}
	}
}
