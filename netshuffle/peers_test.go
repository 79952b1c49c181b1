package netshuffle

import (
	"fmt"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

// cluster is a set of nodes in which each fetches from all the others, as the workers of a job do.
type cluster struct {
	nodes     []*Node
	addresses []string
	into      []byte
}

func startCluster(tb testing.TB, size, request int, options Options) *cluster {
	c := &cluster{nodes: make([]*Node, size), addresses: make([]string, size), into: make([]byte, request)}
	options.Peers = size - 1
	options.Threads = 1
	options.Compression = None
	options.Store = newStore(tb, codectest.Run(tb, gensort.Binary, request/codectest.BlockSize+1))
	for i := range size {
		c.nodes[i], c.addresses[i] = start(tb, options)
	}
	return c
}

// round lets each node in turn make a request of every other.
func (c *cluster) round(tb testing.TB) {
	for i, n := range c.nodes {
		for step := 1; step < len(c.nodes); step++ {
			peer := c.addresses[(i+step)%len(c.nodes)]
			must(tb, n.Fetch(tb.Context(), peer, []Range{{inMemory, 0, len(c.into)}}, [][]byte{c.into}))
		}
	}
}

func (c *cluster) handshakes() (count int64) {
	for _, n := range c.nodes {
		count += n.accepted.Load()
	}
	return count
}

func TestEachPeerHasALinkIfMemoryAllows(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		for memory, most := range map[int64]int{8 << 20: 15, 18e6: 63, 32e6: 127, 1e9: 1000} {
			for peers := 1; peers <= most; peers++ {
				b := newBudget(Options{
					Transport: transport, Memory: memory, Peers: peers, Threads: 1, MaxSockets: 1 << 18,
				})
				if b.links < peers*b.perPeer || b.transfers < fewestTransfers {
					t.Fatalf("%+v for %d peers in %d bytes", b, peers, memory)
				}
			}
		}
	})
}

// Each node has six peers. With room for four links each way, one is for the peers that take turns.
func TestOnlyThePeersThatDoNotFitPayForHandshakes(t *testing.T) {
	const size = 7
	eachTransport(t, func(t *testing.T, transport Transport) {
		for links, most := range map[int]int64{6: 0, 4: 4 * size} {
			c := startCluster(t, size, 100, Options{Transport: transport, MaxSockets: 2*links + spareSockets})
			for range 3 {
				c.round(t)
			}
			before := c.handshakes()
			c.round(t)
			if got := c.handshakes() - before; got > most {
				t.Errorf("with %d links, a round took %d handshakes, want at most %d", links, got, most)
			}
		}
	})
}

// BenchmarkAllToAll divides a window of 6 MB among the peers, as a worker with the least memory does. The first
// rounds, which open the links, are not measured.
func BenchmarkAllToAll(b *testing.B) {
	for _, transport := range AllTransports() {
		for _, memory := range []int64{8e6, 18e6, 32e6} {
			for _, size := range []int{4, 64} {
				name := fmt.Sprintf("transport=%s/memory=%dMB/nodes=%d", transport, memory/1e6, size)
				b.Run(name, func(b *testing.B) {
					c := startCluster(b, size, 6e6/size, Options{Transport: transport, Memory: memory})
					c.round(b)
					c.round(b)
					requests := size * (size - 1)
					b.SetBytes(int64(requests * len(c.into)))
					before := c.handshakes()
					start := cpuTime(b)
					for b.Loop() {
						c.round(b)
					}
					b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*requests*len(c.into)), "cpu-s/GB")
					b.ReportMetric(float64(c.handshakes()-before)/float64(b.N*requests), "handshakes/request")
				})
			}
		}
	}
}

// BenchmarkRedial measures what a request costs both ends when it needs a new link.
func BenchmarkRedial(b *testing.B) {
	for _, transport := range AllTransports() {
		b.Run(fmt.Sprintf("transport=%s", transport), func(b *testing.B) {
			_, receiver, address := pair(b, Options{Transport: transport})
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				must(b, receiver.Ping(b.Context(), address))
				receiver.Forget(address)
			}
			b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N)/float64(time.Microsecond), "cpu-µs/op")
		})
	}
}
