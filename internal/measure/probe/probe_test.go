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
	"github.com/dsort/dsort/internal/measure/hardware"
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
	for _, step := range []step{compute, memoryCopy, cacheCopy, diskWrite, diskRead, diskMixed} {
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
	nodes := make([]*hardware.Node, hosts)
	for worker := range workers {
		if worker < hosts {
			nodes[worker] = &hardware.Node{}
		}
		nodes[worker%hosts].Workers = append(nodes[worker%hosts].Workers, worker)
	}
	return placesOf(nodes)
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
	if alone := spreadOver(1, 5); len(alone.peersOf(3)) != 4 || alone.peersOf(5) != nil {
		t.Errorf("on one host, a worker fetches from %v", alone.peersOf(3))
	}
}

func TestAHostKnowsWhoSendsToIt(t *testing.T) {
	p := spreadOver(50, 50)
	for from := range 50 {
		for _, to := range p.around(from, maxPeers, 1) {
			if !slices.Contains(p.around(to, maxPeers, -1), from) {
				t.Fatalf("%d does not expect packets from %d", to, from)
			}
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

func TestAnEvenRoundIsRepeatedWhileOneOfFewHostsLags(t *testing.T) {
	for name, c := range map[string]struct {
		rounds [][]float64 // by worker
		want   []float64
	}{
		"no host lags":      {[][]float64{{95, 90}}, []float64{95, 90}},
		"each lags in turn": {[][]float64{{95, 30}, {40, 90}}, []float64{95, 90}},
		"one always lags":   {slices.Repeat([][]float64{{95, 30}}, 4), []float64{95, 30}},
		"one of many lags":  {[][]float64{{95, 30, 95, 95}}, []float64{95, 30, 95, 95}},
	} {
		hosts := len(c.want)
		workers := slices.Repeat([]Worker{{Limits: resultfile.Limits{TCP: 100}}}, hosts)
		n := &network{Group: &Group{Workers: workers}, places: spreadOver(hosts, hosts)}
		measured := 0
		must(t, n.repeatEven(func() (received []reception, _ error) {
			for _, rate := range c.rounds[min(measured, len(c.rounds)-1)] {
				received = append(received, reception{Rate: rate})
			}
			measured++
			return received, nil
		}))
		var got []float64
		for _, w := range workers {
			got = append(got, w.Limits.TCPEven)
		}
		if measured != len(c.rounds) || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v in %d rounds", name, got, measured)
		}
	}
}

func listen(t *testing.T, transport netshuffle.Transport, token auth.Token) (*Agent, string) {
	share := Share{Budget: smallMachine(t).Budget, IPs: []netip.Addr{loopback}}
	a := &Agent{}
	address, err := a.listen(t.Context(), listenRequest{share, transport, token, 2})
	must(t, err)
	t.Cleanup(func() { must(t, a.Close()) })
	return a, address
}

func TestFlood(t *testing.T) {
	for _, transport := range []netshuffle.Transport{netshuffle.QUIC, netshuffle.TLS} {
		t.Run(string(transport), func(t *testing.T) {
			token := auth.NewToken()
			server, address := listen(t, transport, token)
			client, _ := listen(t, transport, token)
			_, err := client.greet(t.Context(), greetRequest{[]string{address}, time.Minute})
			must(t, err)
			var received float64
			for tries := 0; received == 0; tries++ {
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
