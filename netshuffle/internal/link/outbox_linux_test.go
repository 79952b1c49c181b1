package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// segmentControl returns the control message by which quic-go gives the size of a burst's packets.
func segmentControl(size int) []byte {
	control := make([]byte, unix.CmsgSpace(2))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
	header.Level = unix.IPPROTO_UDP
	header.Type = unix.UDP_SEGMENT
	header.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(size))
	return control
}

func socketPair(t *testing.T) (sender, receiver *offloadSocket) {
	listening, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { drop(listening) })
	dialled, err := net.DialUDP("udp", nil, listening.LocalAddr().(*net.UDPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { drop(dialled) })
	sender, senderErr := tune(dialled)
	receiver, receiverErr := tune(listening)
	deadline := time.Now().Add(time.Minute)
	err = errors.Join(senderErr, receiverErr, listening.SetDeadline(deadline), dialled.SetDeadline(deadline))
	if err != nil {
		t.Fatal(err)
	}
	if err := sender.outbox.send(make([]byte, 2), segmentControl(1)); err != nil {
		t.Skip("no segmentation offload:", err)
	}
	readPacket(t, receiver)
	readPacket(t, receiver)
	return sender, receiver
}

func readPacket(t *testing.T, s *offloadSocket) []byte {
	messages := []ipv4.Message{{Buffers: [][]byte{make([]byte, 1452)}}}
	if _, err := s.ReadBatch(messages, 0); err != nil {
		t.Fatal(err)
	}
	return messages[0].Buffers[0][:messages[0].N]
}

func TestJoinedWritesKeepTheirPacketsAndTheirOrder(t *testing.T) {
	sender, receiver := socketPair(t)
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	longest := 0
	for range 300 {
		var want [][]byte
		for range 1 + random.IntN(5) {
			size := []int{1200, 1440, 1440, 1440}[random.IntN(4)]
			packets := make([]byte, []int{14 * size, 14 * size, 3*size + 7, size, 29, 29, 30}[random.IntN(7)])
			_, _ = source.Read(packets) // it never fails
			control := segmentControl(size)
			if len(packets) <= size && random.IntN(4) == 0 {
				control = nil
			}
			if _, _, err := sender.WriteMsgUDP(packets, control, nil); err != nil {
				t.Fatal(err)
			}
			want = slices.AppendSeq(want, slices.Chunk(packets, size))
		}
		for _, packet := range want {
			if got := readPacket(t, receiver); !bytes.Equal(got, packet) {
				t.Fatalf("got a packet of %d bytes, want another of %d", len(got), len(packet))
			}
			longest = max(longest, len(packet)+len(receiver.pending))
		}
	}
	if longest <= 20<<10 {
		t.Errorf("the longest burst had %d bytes, so no writes were joined", longest)
	}
}

// The kernel tells of a closed port once, and here it tells a send that no caller waits for.
func TestAClosedPortEndsTheReadingAfterAJoinedSend(t *testing.T) {
	sender, receiver := socketPair(t)
	drop(receiver)
	for deadline := time.Now().Add(time.Minute); sender.sendFailure.Load() == nil && time.Now().Before(deadline); {
		if _, _, err := sender.WriteMsgUDP(make([]byte, 14*1440), segmentControl(1440), nil); err != nil {
			break
		}
	}
	if err := sender.awaitBurst(); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("the reading ended with %v", err)
	}
}
