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
	"github.com/dsort/dsort/internal/launch"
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

// spreadOver returns the places of workers that are dealt to so many hosts in turn. An address is a host's number.
func spreadOver(hosts, workers int) places {
	machines, all, addresses := make([]launch.Host, hosts), make([]*launch.Worker, workers), make([]string, workers)
	for i := range all {
		all[i], addresses[i] = &launch.Worker{Agent: &launch.Agent{Host: &machines[i%hosts]}}, fmt.Sprint(i%hosts)
	}
	return placesOf(all, addresses)
}

func TestEveryHostServesAsManyOthersAsItFetchesFrom(t *testing.T) {
	for _, hosts := range []int{2, 5, 17, 18, 500} {
		p, served := spreadOver(hosts, 2*hosts), map[string]int{}
		for worker, own := range p.address {
			peers := p.peersOf(worker)
			for _, peer := range peers {
				served[peer]++
			}
			if slices.Contains(peers, own) || len(listOr(peers)) != min(hosts-1, maxPeers) {
				t.Fatalf("worker %d on %d hosts fetches from %v", worker, hosts, peers)
			}
		}
		for _, own := range p.address {
			if served[own] != 2*min(hosts-1, maxPeers) {
				t.Fatalf("host %s of %d serves %d", own, hosts, served[own])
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
		for _, shift := range p.shifts(full.pairRounds) {
			senders := map[int]bool{}
			for to := range hosts {
				from := p.shifted(to, shift)[0]
				senders[from], pairs[[2]int{from, to}] = true, true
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
		patient := effort{first: time.Hour, longest: 8 * time.Hour}
		measured, err := patient.repeat(func(d time.Duration) ([]float64, error) {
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
			rates, rest = rest[0], rest[1:]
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
			var rate float64
			for tries := 0; rate == 0; tries++ {
				if rate, err = client.flood(t.Context(), 50*time.Millisecond); err != nil || tries == 1000 {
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
