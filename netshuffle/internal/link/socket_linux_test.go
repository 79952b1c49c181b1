package link

import (
	"bytes"
	"errors"
	"net"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

func TestABurstIsCutIntoItsPackets(t *testing.T) {
	const size, count = 1000, 11
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer drop(socket)
	receiver, tuneErr := tune(socket)
	sender, dialErr := net.DialUDP("udp", nil, socket.LocalAddr().(*net.UDPAddr))
	if err := errors.Join(tuneErr, dialErr, socket.SetReadDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	defer drop(sender)
	raw, err := sender.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, size)
		})
	}
	if err != nil {
		t.Skip("no segmentation offload:", err)
	}
	sent := bytes.Repeat([]byte("seven.."), size*count/7) // the last packet is shorter
	if _, err := sender.Write(sent); err != nil {
		t.Fatal(err)
	}
	messages := []ipv4.Message{{Buffers: [][]byte{make([]byte, 1452)}}}
	for i := range count {
		_, err := receiver.ReadBatch(messages, 0)
		got, want := messages[0].Buffers[0][:messages[0].N], sent[i*size:min((i+1)*size, len(sent))]
		if err != nil || !bytes.Equal(got, want) || messages[0].Addr.String() != sender.LocalAddr().String() {
			t.Fatalf("packet %d: %d bytes from %v, %v", i, len(got), messages[0].Addr, err)
		}
		if i == 0 && len(receiver.pending) == 0 {
			t.Error("the packets did not arrive as one burst")
		}
	}
}
