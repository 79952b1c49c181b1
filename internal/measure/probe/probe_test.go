package probe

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
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func smallMachine(t *testing.T) machine {
	return machine{mem.Budget{Memory: 64 << 20, Threads: 2}, nil, []string{t.TempDir(), t.TempDir()}, 16 << 20, 1}
}

func TestStepsMeasureWithinTheirRoom(t *testing.T) {
	m := smallMachine(t)
	for _, step := range steps {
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
	for _, step := range []step{diskWrite, cacheCopy, memoryCopy} {
		got, err := smallMachine(t).measure(ctx, step, time.Hour)
		if !errors.Is(err, context.DeadlineExceeded) || got.Rate != 0 {
			t.Errorf("%s: %v B/s, %v", step, got.Rate, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spreadOver returns the places of workers that are dealt to so many hosts in turn.
func spreadOver(hosts, workers int) places {
	all := make([]Worker, workers)
	for i := range all {
		all[i].Host = i % hosts
	}
	return placesOf(all)
}

func TestEveryHostServesAsManyOthersAsItFetchesFrom(t *testing.T) {
	for _, hosts := range []int{2, 5, 17, 18, 500} {
		p, served := spreadOver(hosts, 2*hosts), make([]int, hosts)
		for worker := range 2 * hosts {
			sources := map[int]bool{}
			for _, peer := range p.peersOf(worker) {
				served[peer%hosts]++
				sources[peer%hosts] = true
			}
			if sources[worker%hosts] || len(sources) != min(hosts-1, maxPeers) {
				t.Fatalf("worker %d on %d hosts fetches from %v", worker, hosts, p.peersOf(worker))
			}
		}
		for host, workers := range served {
			if workers != 2*min(hosts-1, maxPeers) {
				t.Fatalf("host %d of %d serves %d", host, hosts, workers)
			}
		}
	}
	if alone := spreadOver(1, 5); len(alone.peersOf(3)) != 4 || len(alone.shifts(4)) != 0 {
		t.Errorf("on one host, a worker fetches from %v", alone.peersOf(3))
	}
}

func TestPairsAreAllMeasuredOrCoverEveryHost(t *testing.T) {
	for hosts, want := range map[int]int{3: 3 * 2, 17: 17 * 16, 512: 512 * 16} {
		p, pairs := spreadOver(hosts, hosts), map[[2]int]bool{}
		for _, shift := range p.shifts(Full.pairRounds) {
			senders := map[int]bool{}
			for to := range hosts {
				from := p.shifted(to, shift)
				senders[from] = true
				pairs[[2]int{from, to}] = true
			}
			if len(senders) != hosts {
				t.Errorf("in a round, %d of %d hosts send", len(senders), hosts)
			}
		}
		if len(pairs) != want {
			t.Errorf("%d hosts have %d pairs measured, want %d", hosts, len(pairs), want)
		}
	}
}

func TestAMeasureIsRepeatedUntilItIsSteady(t *testing.T) {
	for name, c := range map[string]struct {
		rates  []float64
		rounds int
		want   []resultfile.Unsteady
	}{
		"steady":    {[]float64{100, 98, 1}, 2, nil},
		"a burst":   {[]float64{300, 100, 101, 1}, 3, []resultfile.Unsteady{{First: 300, Last: 101, Burst: true}}},
		"wandering": {[]float64{100, 130, 90, 120, 1}, 4, []resultfile.Unsteady{{First: 90, Last: 120}}},
	} {
		var durations []time.Duration
		slow := Effort{first: time.Hour, longest: 8 * time.Hour}
		measured, err := slow.repeat(func(d time.Duration) ([]float64, error) {
			durations = append(durations, d)
			return []float64{50, c.rates[len(durations)-1]}, nil
		})
		must(t, err)
		if len(durations) != c.rounds || durations[1] != 2*time.Hour ||
			!slices.Equal(measured.unsteady(1, ""), c.want) || measured.unsteady(0, "") != nil {
			t.Errorf("%s: rounds of %v gave %+v", name, durations, measured.unsteady(1, ""))
		}
	}
}

func listen(t *testing.T, transport netshuffle.Transport, token auth.Token) (*Agent, string) {
	share := Share{Budget: smallMachine(t).Budget, IPs: []netip.Addr{loopback}}
	share.Data.Scratch = []string{t.TempDir()}
	dir := share.Data.Join(DirName)[0]
	must(t, os.Mkdir(dir, 0o777))
	a := &Agent{}
	address, err := a.listen(t.Context(), listenRequest{share, transport, token, 2})
	must(t, err)
	t.Cleanup(func() {
		err := a.Close()
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("closing gave %v, and left %v", err, left)
		}
	})
	return a, address
}

func TestALinkIsSlowOnlyIfItStaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		rates rounds // all of which must be asked for
		want  []float64
	}{
		"alike":   {rounds{{57, 55, 56}}, []float64{57, 55, 56}},
		"a stall": {rounds{{57, 40, 56}, {45, 57, 56}}, []float64{57, 57, 56}},
		"slow":    {rounds{{57, 28, 56}, {57, 29, 56}, {57, 27, 56}}, []float64{57, 29, 56}},
	} {
		measured, rest := c.rates[:1], c.rates[1:]
		err := measured.confirm(func() (rates []float64, _ error) {
			rates = rest[0]
			rest = rest[1:]
			return rates, nil
		})
		if err != nil || len(rest) > 0 || !slices.Equal(measured.last(), c.want) {
			t.Errorf("%s: got %v with %d rounds left: %v", name, measured.last(), len(rest), err)
		}
	}
}

func TestFlood(t *testing.T) {
	for _, transport := range netshuffle.AllTransports() {
		t.Run(string(transport), func(t *testing.T) {
			token := auth.NewToken()
			server, address := listen(t, transport, token)
			client, _ := listen(t, transport, token)
			_, err := client.greet(t.Context(), greetRequest{[]string{address}, time.Minute})
			must(t, err)
			var received reception
			for tries := 0; received.Rate == 0; tries++ {
				if received, err = client.receive(t.Context(), 50*time.Millisecond); err != nil || tries == 1000 {
					t.Fatalf("nothing arrives: %v", err)
				}
			}
			if got := server.link.node.Stats().WireBytes; got != 0 {
				t.Errorf("a link that only serves receives %d bytes", got)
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

func TestALinksRateIsTheCoresOnlyIfTheyAreFullAndTLSIsSlower(t *testing.T) {
	for _, c := range []struct {
		tls, load float64
		want      bool
	}{{70, 0.98, true}, {70, 0.6, false}, {98, 0.98, false}} {
		if got := isCPUBound(resultfile.Limits{TCP: 100, TLS: c.tls, QUIC: 30}, c.load); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
