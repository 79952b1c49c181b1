package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/netshuffle"
)

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	steps    = []Step{DiskWrite, DiskRead, DiskMixed, CacheCopy, MemoryCopy}
)

func smallMachine(t *testing.T) Machine {
	return Machine{Dirs: []string{t.TempDir(), t.TempDir()}, Room: 16 << 20, Memory: 64 << 20, Threads: 2}
}

func TestStepsMeasureWithinTheirRoom(t *testing.T) {
	m := smallMachine(t)
	for _, step := range steps {
		if rate, err := m.Measure(t.Context(), step, 50*time.Millisecond); err != nil || rate <= 0 {
			t.Fatalf("%s: %v B/s, %v", step, rate, err)
		}
	}
	for _, dir := range m.Dirs {
		entries, _ := os.ReadDir(dir)
		var taken int64
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || info.IsDir() {
				t.Fatalf("%s: %v, or it is a directory", entry.Name(), err)
			}
			taken += info.Size()
		}
		if taken == 0 || taken > m.Room {
			t.Errorf("the files in %s take %d bytes", dir, taken)
		}
	}
}

func TestCancelledStepsGiveNoRate(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	for _, step := range []Step{DiskWrite, CacheCopy, MemoryCopy} {
		if rate, err := smallMachine(t).Measure(ctx, step, time.Hour); !errors.Is(err, context.DeadlineExceeded) || rate != 0 {
			t.Errorf("%s: %v B/s, %v", step, rate, err)
		}
	}
}

func TestEveryWorkerServesAsManyAsItFetchesFrom(t *testing.T) {
	for _, workers := range []int{1, 2, 5, 17, 18, 1000} {
		all := make([]netip.AddrPort, workers)
		for i := range all {
			all[i] = netip.AddrPortFrom(loopback, uint16(i))
		}
		served := make([]map[int]bool, workers)
		for i := range served {
			served[i] = map[int]bool{}
		}
		for self := range all {
			for _, peer := range Peers(all, self) {
				served[peer.Port()][self] = true
			}
		}
		for i, clients := range served {
			if len(clients) != min(workers-1, maxPeers) || clients[i] {
				t.Fatalf("worker %d of %d serves %v", i, workers, clients)
			}
		}
	}
}

func listen(t *testing.T, transport netshuffle.Transport, token auth.Token) *Link {
	m := smallMachine(t)
	link, err := m.Listen(transport, loopback, token, 2)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		err := link.Close()
		if left, _ := os.ReadDir(m.Dirs[0]); err != nil || len(left) > 0 {
			t.Errorf("closing gave %v, and left %v", err, left)
		}
	})
	return link
}

func TestFlood(t *testing.T) {
	for _, transport := range []netshuffle.Transport{netshuffle.QUIC, netshuffle.TCP} {
		t.Run(string(transport), func(t *testing.T) {
			token := auth.NewToken()
			server := listen(t, transport, token)
			client, peers := listen(t, transport, token), []netip.AddrPort{server.Address}
			if err := client.Greet(t.Context(), peers, time.Minute); err != nil {
				t.Fatal(err)
			}
			client.Flood(peers)
			var rate float64
			for tries := 0; rate == 0; tries++ {
				var err error
				if rate, err = client.Measure(t.Context(), 50*time.Millisecond); err != nil || tries == 1000 {
					t.Fatalf("nothing arrives: %v", err)
				}
			}
			if rate, err := server.Measure(t.Context(), time.Millisecond); rate != 0 || err != nil {
				t.Errorf("a link that only serves receives %v B/s, %v", rate, err)
			}
		})
	}
}

func TestBlockedUDPSuggestsTCP(t *testing.T) {
	silent, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	peer := netip.MustParseAddrPort(silent.LocalAddr().String())
	err = listen(t, netshuffle.QUIC, auth.NewToken()).Greet(t.Context(), []netip.AddrPort{peer}, 100*time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), peer.String()) || !strings.Contains(err.Error(), "--transport tcp") {
		t.Errorf("got %v", err)
	}
}
