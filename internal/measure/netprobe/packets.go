package netprobe

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/prometheus/procfs"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	packetBuffer = 2 << 20
	maxSenders   = 1 << 16
	// smallPacket is the key and the sender's number.
	smallPacket = len(Key{}) + 4
	// A sender pauses after each burst of small packets. That makes 2,000 a second, which loads no network.
	burstPackets = 10
	burstPause   = 5 * time.Millisecond
	// fullSizePackets go to each peer. Loss alone does not take them all.
	fullSizePackets = 8
	// The headers of IP and UDP count against the MTU.
	headers4, headers6 = 28, 48
	largestPacket      = 65_000
)

// Sender is the number by which a sender's packets are counted.
type Sender uint32

// Tally counts the packets that have come from one sender.
type Tally struct{ Small, FullSize int }

// SendTime returns about how long Send takes for so many small packets in all.
func SendTime(packets int) time.Duration { return time.Duration(packets/burstPackets) * burstPause }

// Send sends each peer so many small packets, and a few that fill the MTU. A packet that cannot be sent is lost.
func (e *Endpoint) Send(ctx context.Context, self Sender, peers []netip.AddrPort, each, mtu int) error {
	headers := headers4
	if e.ip.Is6() {
		headers = headers6
	}
	packet := make([]byte, min(max(mtu-headers, smallPacket+1), largestPacket))
	binary.BigEndian.PutUint32(packet[copy(packet, e.key[:]):], uint32(self))
	for i := range (each + fullSizePackets) * len(peers) {
		size, weight := smallPacket, 1
		if i >= each*len(peers) {
			size = len(packet)
			weight = burstPackets / 2
		}
		_, _ = e.packets.WriteToUDPAddrPort(packet[:size], peers[i%len(peers)])
		if (i+1)*weight%burstPackets == 0 && !parallel.Pause(ctx, burstPause) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (e *Endpoint) countPackets() {
	packet := make([]byte, smallPacket+1) // the kernel cuts a longer one short
	for {
		n, err := e.packets.Read(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if n < smallPacket || !e.key.opens(packet) {
			continue
		}
		sender := Sender(binary.BigEndian.Uint32(packet[len(Key{}):]))
		e.mu.Lock()
		tally := e.arrived[sender]
		if n == smallPacket {
			tally.Small++
		} else {
			tally.FullSize++
		}
		if sender < maxSenders {
			e.arrived[sender] = tally
		}
		e.mu.Unlock()
	}
}

// Arrived returns what has come from a sender.
func (e *Endpoint) Arrived(from Sender) Tally {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.arrived[from]
}

// Overflowed returns how many packets reached this host and found no room in the socket. Only Linux tells.
func (e *Endpoint) Overflowed() int {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	list := proc.NetUDP
	if e.ip.Is6() {
		list = proc.NetUDP6
	}
	sockets, _ := list()
	for _, s := range sockets {
		if s.LocalPort == uint64(e.Ports().UDP) && s.LocalAddr.Equal(e.ip.AsSlice()) && s.Drops != nil {
			return int(*s.Drops)
		}
	}
	return 0
}
