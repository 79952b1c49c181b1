package hardware

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// servers returns a worker on each of some hosts, whose links state their speed and were not probed.
func servers(count, cores int, gigabits float64) (workers []resultfile.Worker) {
	for i := range count {
		workers = append(workers, resultfile.Worker{Host: resultfile.Host{
			Name: fmt.Sprint("node", i), Address: fmt.Sprint("10.0.0.", i), Boot: fmt.Sprint("boot", i),
			Processors: cores, CoreSet: fmt.Sprint("0-", cores-1),
			LinkSpeed: int64(gigabits * 1e9), PhysicalSpeed: int64(gigabits * 1e9),
		}})
	}
	return workers
}

func each(workers []resultfile.Worker, change func(i int, w *resultfile.Worker)) []resultfile.Worker {
	for i := range workers {
		change(i, &workers[i])
	}
	return workers
}

func probedAt(rate float64, workers []resultfile.Worker) []resultfile.Worker {
	return each(workers, func(_ int, w *resultfile.Worker) { w.Limits = &resultfile.Limits{TCP: rate} })
}

// namespaces returns hosts on veths under one kernel. They take the sets of cores in turn.
func namespaces(count int, coreSets ...string) []resultfile.Worker {
	return each(servers(count, 1, 10), func(i int, w *resultfile.Worker) {
		w.Host.Boot = "one"
		w.Host.PhysicalSpeed = 0
		w.Host.CoreSet = coreSets[i%len(coreSets)]
	})
}

func TestChooseTransport(t *testing.T) {
	type worker = resultfile.Worker
	virtual := func(_ int, w *worker) { w.Host.PhysicalSpeed = 0 }
	first := func(change func(*resultfile.Host)) func(int, *worker) {
		return func(i int, w *worker) {
			if i == 0 {
				change(&w.Host)
			}
		}
	}
	for name, c := range map[string]struct {
		workers    []worker
		want, says string
	}{
		"the scale model":           {probedAt(143e6, namespaces(4, "0", "1")), "tls", "94% of a host's 0.5 cores"},
		"two hosts of that model":   {probedAt(143e6, namespaces(2, "0", "1")), "tls", "47% of a host's 1 core,"},
		"that model, not probed":    {namespaces(4, "0", "1"), "quic", "one host"},
		"the slow rig":              {probedAt(11.5e6, namespaces(3, "0-1")), "quic", "100 Mbit/s"},
		"16 hosts of the slow rig":  {probedAt(11.5e6, namespaces(16, "0-1")), "quic", ""},
		"128 threads, 200 Gbit/s":   {servers(8, 128, 200), "tls", "200 Gbit/s over QUIC takes 64%"},
		"16 cores, 1 Gbit/s":        {servers(8, 16, 1), "quic", ""},
		"16 cores, 10 Gbit/s":       {servers(8, 16, 10), "quic", "26%"},
		"a probe of a slow network": {probedAt(1.17e9, servers(8, 16, 100)), "quic", "10 Gbit/s"},
		"virtual interfaces":        {each(servers(4, 2, 10), virtual), "quic", "not probed"},
		"those, probed":             {probedAt(1.1e9, each(servers(4, 2, 10), virtual)), "tls", ""},
		"one worker":                {servers(1, 2, 100), "quic", "one host"},
		"loopback": {probedAt(5e9, each(servers(2, 2, 100), func(_ int, w *worker) { w.Host.Loopback = true })),
			"quic", "one host"},
		"pods on one node": {each(probedAt(5e9, namespaces(2, "0-7")), func(_ int, w *worker) {
			w.Limits.NoLink = true
		}), "quic", "one host"},
		"a quota": {each(servers(4, 64, 10), func(_ int, w *worker) { w.Host.CPUQuota = 4 }), "tls", "4 cores"},
		"one small host": {each(servers(4, 64, 10), first(func(h *resultfile.Host) { h.CoreSet = "0-3" })),
			"tls", "4 cores"},
		"one fast link": {each(servers(2, 16, 10), first(func(h *resultfile.Host) { h.PhysicalSpeed = 100e9 })),
			"quic", "10 Gbit/s"},
		"one slow link": {each(servers(4, 16, 100), first(func(h *resultfile.Host) { h.PhysicalSpeed = 1e9 })),
			"tls", "100 Gbit/s"},
		"two workers that share a link and cores": {slices.Repeat(servers(4, 16, 10), 2), "quic", "16 cores"},
		"a worker on each half of the cores": {
			probedAt(0.58e9, each(slices.Repeat(servers(4, 16, 10), 2), func(i int, w *worker) {
				w.Host.CoreSet = []string{"0-7", "8-15"}[i/4]
			})), "quic", "10 Gbit/s over QUIC takes 26% of a host's 16 cores"},
		"a network for each of two workers": {each(slices.Repeat(servers(4, 16, 10), 2), func(i int, w *worker) {
			w.Host.Address = fmt.Sprint("10.0.0.", i)
		}), "tls", "8 cores"},
	} {
		got := ChooseTransport(c.workers)
		if got.Transport != c.want || !strings.Contains(got.Reason, c.says) {
			t.Errorf("%s: got %+v", name, got)
		}
		slices.Reverse(c.workers)
		if reversed := ChooseTransport(c.workers); reversed != got {
			t.Errorf("%s: got %+v, and %+v in reverse order", name, got, reversed)
		}
	}
}

// Ten cores are within a tenth of the threshold for 10 Gbit/s.
func TestAProbesNoiseDoesNotChangeTheChoice(t *testing.T) {
	want := ChooseTransport(servers(4, 10, 10))
	for share := 0.75; share <= 1; share += 0.05 {
		for _, stated := range []float64{0, 10} {
			if got := ChooseTransport(probedAt(share*1.25e9, servers(4, 10, stated))); got != want {
				t.Errorf("%.2f of the link, stated as %v: got %+v, want %+v", share, stated, got, want)
			}
		}
	}
}
