package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func smallMachine(t *testing.T) machine {
	return machine{mem.Budget{Memory: 64 << 20, Threads: 2}, []string{t.TempDir(), t.TempDir()}, 16 << 20, 1}
}

func TestStepsMeasureWithinTheirRoom(t *testing.T) {
	m := smallMachine(t)
	for _, step := range probeSteps {
		if got, err := m.measure(t.Context(), step, 50*time.Millisecond); err != nil || got.Rate <= 0 {
			t.Fatalf("%s: %v B/s, %v", step, got.Rate, err)
		}
	}
	for _, dir := range m.dirs {
		entries, _ := os.ReadDir(dir)
		var taken int64
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || info.IsDir() {
				t.Fatalf("%s: %v, or it is a directory", entry.Name(), err)
			}
			taken += info.Size()
		}
		if taken == 0 || taken > m.room {
			t.Errorf("the files in %s take %d bytes", dir, taken)
		}
	}
}

func TestCancelledStepsGiveNoRate(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	for _, step := range []probeStep{diskWrite, cacheCopy, memoryCopy} {
		got, err := smallMachine(t).measure(ctx, step, time.Hour)
		if !errors.Is(err, context.DeadlineExceeded) || got.Rate != 0 {
			t.Errorf("%s: %v B/s, %v", step, got.Rate, err)
		}
	}
}

func TestEveryWorkerServesAsManyAsItFetchesFrom(t *testing.T) {
	for _, workers := range []int{1, 2, 5, 17, 18, 1000} {
		all := make([]string, workers)
		for i := range all {
			all[i] = fmt.Sprint(i)
		}
		served := make([]map[int]bool, workers)
		for i := range served {
			served[i] = map[int]bool{}
		}
		for self := range all {
			for _, peer := range peersOf(all, self) {
				served[slices.Index(all, peer)][self] = true
			}
		}
		for i, clients := range served {
			if len(clients) != min(workers-1, maxPeers) || clients[i] {
				t.Fatalf("worker %d of %d serves %v", i, workers, clients)
			}
		}
	}
}

func listen(t *testing.T, transport netshuffle.Transport, token auth.Token) (*agent, string) {
	m, a := smallMachine(t), &agent{}
	request := listenRequest{transport, []netip.Addr{loopback}, token, m.dirs[0], m.Budget, 2}
	address, err := a.listen(t.Context(), request)
	must(t, err)
	t.Cleanup(func() {
		err := a.closeLink()
		if left, _ := os.ReadDir(m.dirs[0]); err != nil || len(left) > 0 {
			t.Errorf("closing gave %v, and left %v", err, left)
		}
	})
	return a, address
}

func TestFlood(t *testing.T) {
	for _, transport := range cli.Transports {
		t.Run(string(transport), func(t *testing.T) {
			token := auth.NewToken()
			server, address := listen(t, transport, token)
			client, _ := listen(t, transport, token)
			_, err := client.greet(t.Context(), greetRequest{[]string{address}, time.Minute})
			must(t, err)
			var rate float64
			for tries := 0; rate == 0; tries++ {
				if rate, err = client.flood(t.Context(), 50*time.Millisecond); err != nil || tries == 1000 {
					t.Fatalf("nothing arrives: %v", err)
				}
			}
			if rate, err := server.flood(t.Context(), time.Millisecond); rate != 0 || err != nil {
				t.Errorf("a link that only serves receives %v B/s, %v", rate, err)
			}
		})
	}
}

func TestBlockedUDPSuggestsTLS(t *testing.T) {
	silent, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback.AsSlice()})
	must(t, err)
	defer func() { _ = silent.Close() }()
	peer := silent.LocalAddr().String()
	a, _ := listen(t, netshuffle.QUIC, auth.NewToken())
	_, err = a.greet(t.Context(), greetRequest{[]string{peer}, 100 * time.Millisecond})
	if said := fmt.Sprint(err); !strings.Contains(said, peer) || !strings.Contains(said, "--transport tls") {
		t.Errorf("got %v", err)
	}
}
