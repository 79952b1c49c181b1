package netshuffle

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"
)

// relay is a network path on loopback that a test can spoil.
type relay struct {
	lossPercent int // UDP only
	maxPacket   int // UDP only; 0 for any size
	// rewrite, if set, may change what a TCP client sends.
	rewrite func([]byte)
	// watch, if set, sees what a TCP server sends.
	watch func([]byte)

	stall   sync.RWMutex // nothing passes while a test holds it
	running sync.WaitGroup
}

// start returns the address that leads to target.
func (r *relay) start(t *testing.T, transport Transport, target string) string {
	t.Cleanup(r.running.Wait)
	if transport == QUIC {
		return r.startUDP(t, target)
	}
	return r.startTCP(t, target)
}

func (r *relay) pass() { r.stall.RLock(); defer r.stall.RUnlock() }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (r *relay) startTCP(t *testing.T, target string) string {
	front, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, front.Close()) })
	pump := func(to, from net.Conn, rewrite func([]byte)) {
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			r.pass()
			if rewrite != nil {
				rewrite(p)
			}
			return to.Write(p)
		}), from)
		_ = to.Close()
	}
	r.running.Go(func() {
		for client, err := front.Accept(); err == nil; client, err = front.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			r.running.Go(func() { pump(server, client, r.rewrite) })
			r.running.Go(func() { pump(client, server, r.watch) })
		}
	})
	return front.Addr().String()
}

func (r *relay) drops(random *rand.Rand, size int) bool {
	r.pass()
	return r.maxPacket > 0 && size > r.maxPacket || random.IntN(100) < r.lossPercent
}

func (r *relay) startUDP(t *testing.T, target string) string {
	front, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { must(t, front.Close()) })
	r.running.Go(func() {
		servers := map[netip.AddrPort]net.Conn{}
		packet, random := make([]byte, 2048), rand.New(rand.NewPCG(1, 1))
		for {
			n, client, err := front.ReadFromUDPAddrPort(packet)
			if err != nil {
				break
			}
			if servers[client] == nil {
				server, err := net.Dial("udp", target)
				if err != nil {
					continue
				}
				defer func() { _ = server.Close() }()
				servers[client] = server
				r.running.Add(1)
				go r.returnUDP(front, server, client)
			}
			if !r.drops(random, n) {
				_, _ = servers[client].Write(packet[:n])
			}
		}
	})
	return front.LocalAddr().String()
}

func (r *relay) returnUDP(front *net.UDPConn, server net.Conn, client netip.AddrPort) {
	defer r.running.Done()
	packet, random := make([]byte, 2048), rand.New(rand.NewPCG(2, 2))
	for n, err := server.Read(packet); err == nil; n, err = server.Read(packet) {
		if !r.drops(random, n) {
			_, _ = front.WriteToUDPAddrPort(packet[:n], client)
		}
	}
}
