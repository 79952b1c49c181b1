package link

import (
	"errors"
	"net"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
)

func TestTheBacklogStaysWithinTheConnectionsQueue(t *testing.T) {
	const size, batch = 1200, 8
	var b backlog
	var taken uint64
	b.keepPaceWith(func() uint64 { taken += size; return taken })
	for range 100 {
		b.awaitRoom(batch)
		for range batch {
			b.add(size)
		}
		if queued := (int64(b.bytes) - int64(taken)) / size; queued > maxBacklog {
			t.Fatalf("%d packets are queued", queued)
		}
	}
	if b.overruns.Load() != 0 {
		t.Error("a connection that was at work counts as overrun")
	}

	b.keepPaceWith(func() uint64 { return taken })
	b.awaitRoom(batch)
	b.awaitRoom(batch)
	if got := b.overruns.Load(); got != 1 {
		t.Errorf("packets that are never taken cost %d waits, want 1", got)
	}
}

func TestASocketThatOverflowsSaysSo(t *testing.T) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer drop(socket)
	receiver, err := tune(socket)
	err = errors.Join(err, socket.SetReadBuffer(4096), socket.SetReadDeadline(time.Now().Add(time.Minute)))
	messages := []ipv4.Message{{Buffers: [][]byte{make([]byte, 1452)}}}
	// Ten packets come for each that is read.
	for sent := 1; sent <= 500 && err == nil; sent++ {
		_, err = socket.WriteTo(make([]byte, 1000), socket.LocalAddr())
		if err == nil && sent%10 == 0 {
			_, err = receiver.ReadBatch(messages, 0)
		}
	}
	if err != nil || receiver.dropped() == 0 {
		t.Errorf("%d drops, %v", receiver.dropped(), err)
	}
}
