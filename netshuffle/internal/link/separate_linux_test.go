package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/sync/errgroup"
)

// listenEcho returns an endpoint that sends every byte back.
func listenEcho(t *testing.T, address string) *quicEndpoint {
	e, err := ListenQUIC(Config{
		Listen: address, Token: "token", Protocol: "test", Timeout: time.Minute, Window: requestWindow,
		MaxAccepted: 100, Warn: func(string) {},
		Serve: func(c *Conn) {
			for b := []byte{0}; c.ReadFull(b) == nil && c.Write(b) == nil; {
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { drop(e) })
	return e.(*quicEndpoint)
}

// connectedSockets counts the UDP sockets on a local port that have a remote one.
func connectedSockets(t *testing.T, port int) (count int) {
	// While other sockets come and go, the kernel may list one twice, or leave it out.
	var table []byte
	for range 5 {
		listed, err := os.ReadFile("/proc/net/udp")
		if err != nil {
			t.Skip(err)
		}
		table = append(table, listed...)
	}
	remotes := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) && !strings.HasSuffix(fields[2], ":0000") {
			remotes[fields[2]] = true
		}
	}
	return len(remotes)
}

// The second address is not the one that the kernel would pick to answer from.
func TestEveryLinkHasItsOwnSocketOnTheOnePort(t *testing.T) {
	const links = 32
	for listen, dial := range map[string]string{"127.0.0.1:0": "127.0.0.1:", ":0": "127.0.0.2:"} {
		server, client := listenEcho(t, listen), listenEcho(t, "127.0.0.1:0")
		var dialling errgroup.Group
		for range links {
			dialling.Go(func() error {
				conn, err := client.Dial(t.Context(), fmt.Sprint(dial, server.Port()))
				if err != nil {
					return err
				}
				t.Cleanup(conn.Close)
				if err := conn.Write([]byte{1}); err != nil {
					return err
				}
				return conn.ReadFull([]byte{0})
			})
		}
		if err := dialling.Wait(); err != nil {
			t.Fatal(err)
		}
		if got := connectedSockets(t, server.Port()); got != links {
			t.Errorf("on %s, %d links have %d sockets", listen, links, got)
		}
		intruder := net.ListenConfig{Control: func(_, _ string, s syscall.RawConn) error { return sharePort(s, 1) }}
		if socket, err := intruder.ListenPacket(t.Context(), "udp", fmt.Sprint(dial, server.Port())); err == nil {
			drop(socket)
			t.Errorf("on %s, another program could share the port", listen)
		}
	}
}

func TestAClientMayTakeThePortOfOneThatWasKilled(t *testing.T) {
	server := listenEcho(t, "127.0.0.1:0")
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer drop(socket)
	for incarnation := range 2 {
		transport := &quic.Transport{Conn: socket}
		_, err := transport.Dial(t.Context(), server.socket.LocalAddr(), server.client, nil)
		drop(transport) // which tells the server nothing
		if err != nil {
			t.Fatalf("incarnation %d: %v", incarnation, err)
		}
	}
}

// twice sends each packet that has a long header two times.
type twice struct{ net.PacketConn }

func (c twice) WriteTo(packet []byte, to net.Addr) (int, error) {
	if packet[0]&0x80 != 0 {
		if n, err := c.PacketConn.WriteTo(packet, to); err != nil {
			return n, err
		}
	}
	return c.PacketConn.WriteTo(packet, to)
}

func TestARepeatedHelloStartsNoSecondConnection(t *testing.T) {
	const clients = 30
	server := listenEcho(t, "127.0.0.1:0")
	for range clients {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		transport := &quic.Transport{Conn: twice{socket}}
		t.Cleanup(func() { drop(transport); drop(socket) })
		if _, err := transport.Dial(t.Context(), server.socket.LocalAddr(), server.client, nil); err != nil {
			t.Fatal(err)
		}
	}
	server.gate.mu.Lock()
	defer server.gate.mu.Unlock()
	if len(server.gate.slots) != clients {
		t.Errorf("%d clients hold %d slots", clients, len(server.gate.slots))
	}
}

func TestCloseWaitsForAClientThatIsBeingAdmitted(t *testing.T) {
	hello := make([]byte, smallestPacket)
	copy(hello, "\xC0\x00\x00\x00\x01\x08")
	for range 30 {
		server := listenEcho(t, "127.0.0.1:0")
		client, err := net.Dial("udp", server.socket.LocalAddr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { drop(client) })
		if _, err := client.Write(hello); err != nil {
			t.Fatal(err)
		}
		isAdmitted := func() bool {
			_, found := server.clients.Load(client.LocalAddr().(*net.UDPAddr).AddrPort())
			return found
		}
		for deadline := time.Now().Add(time.Minute); !isAdmitted(); runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatal("the hello was not admitted")
			}
		}
		drop(server)
		if isAdmitted() {
			t.Fatal("a client is still served after Close")
		}
	}
}

// On the listener's socket, the sender would hold its transfer until the timeout, which is a minute here.
func TestASenderLearnsAtOnceThatItsReceiverWasKilled(t *testing.T) {
	ended := make(chan error, 1)
	server := listenWithout(t, omissions{}, func(c *Conn) {
		err := c.ReadFull([]byte{0})
		for reply := make([]byte, replySize); err == nil; {
			err = c.Write(reply)
		}
		ended <- err
	}).(*quicEndpoint)
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	transport := &quic.Transport{Conn: socket}
	settings := server.settings(64*replySize, -1) // so that the sender is never held up by the window
	connection, err := transport.Dial(t.Context(), server.socket.LocalAddr(), server.client, settings)
	if err != nil {
		t.Fatal(err)
	}
	stream, err := connection.OpenStream()
	if err == nil {
		_, err = stream.Write([]byte{0})
	}
	if err == nil {
		_, err = io.ReadFull(stream, make([]byte, replySize))
	}
	drop(transport) // which tells the server nothing
	drop(socket)
	if err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the sender ended with %v", err)
	}
}
