package verdict

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// scaleJob is a sort of 1 GB on each of two hosts of the scale model, with its runs in memory. The hosts share one core
// of one kernel, and have veths that carry 143 MB/s.
type scaleJob struct {
	transport string
	diskRate  float64
	// These are for the two passes: their seconds, and the share of the core that the job uses.
	seconds, cpu [2]float64
	// shuffleShare is the share of the second pass's CPU time that goes into the transport.
	shuffleShare float64
}

// With modelDisks, the disks set a bound of 10 s. With quickDisks, the link sets one of 3.5 s.
const modelDisks, quickDisks = 200e6, 2000e6

func (s scaleJob) trial() resultfile.Trial {
	const share, hosts = 1_000_000_000, 2
	t := resulttest.Measured(hosts)
	t.Settings.Transport = s.transport
	t.Settings.Threads = 1
	t.Seconds = s.seconds[0] + s.seconds[1]
	shuffling := s.shuffleShare * s.cpu[1] * s.seconds[1] / hosts
	resulttest.SetWork(&t, resultfile.Shuffled, resultfile.Work{Bytes: share / 2, CPUSeconds: shuffling})
	for i := range t.Workers {
		w := &t.Workers[i]
		w.Threads = 1
		w.Host.Boot = "one"
		w.Host.CoreSet = "0"
		w.Host.Cores = 1
		w.Host.Processors = 1
		rates := resultfile.DiskRates{DiskRead: s.diskRate, DiskWrite: s.diskRate, DiskMixed: 2 * s.diskRate}
		id := fmt.Sprint("disk", i)
		w.Disks = []resultfile.Disk{{Path: "d0", ID: id, Counted: true}}
		w.Limits = &resultfile.Limits{
			DiskRates: rates, Disks: []resultfile.DiskLimits{{Path: "d0", ID: id, DiskRates: rates}},
			TCP: 143e6, TLS: 141e6, QUIC: 125e6,
		}
		wait := share / s.diskRate
		for pass, moved := range []meter.DiskCounters{
			{Read: share, DeviceRead: share, WaitSeconds: wait},
			{Written: share, DeviceWritten: share, WaitSeconds: wait},
		} {
			counted := &w.Passes[pass].Counters
			counted.Seconds = s.seconds[pass]
			counted.CPUSeconds = s.cpu[pass] * s.seconds[pass] / hosts
			counted.BusySeconds = counted.CPUSeconds
			counted.Disks = []meter.DiskCounters{moved}
		}
		w.Passes[1].FetchSeconds = 0.92 * s.seconds[1]
	}
	return t
}

func eachLimits(change func(*resultfile.Limits)) func(*resultfile.Trial) {
	return func(t *resultfile.Trial) { resulttest.EachWorker(t, func(w *resultfile.Worker) { change(w.Limits) }) }
}

func TestVerdictsOnTheScaleModel(t *testing.T) {
	type both = [2]float64
	unprobed := func(t *resultfile.Trial) { resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits = nil }) }
	probedDisksAt := func(rate float64) func(*resultfile.Trial) {
		return eachLimits(func(l *resultfile.Limits) {
			l.DiskRates = resultfile.DiskRates{DiskRead: rate, DiskWrite: rate, DiskMixed: 2 * rate}
			l.Disks[0].DiskRates = l.DiskRates
		})
	}
	probedLinksAt := func(rate float64, isCPUBound bool) func(*resultfile.Trial) {
		return eachLimits(func(l *resultfile.Limits) {
			l.TCP = rate
			l.TLS = rate
			l.QUIC = rate / 2
			l.LinkCPUBound = isCPUBound
		})
	}
	var (
		tcpAtTheLink   = scaleJob{"tcp", quickDisks, both{0.5, 3.6}, both{0.8, 0.55}, 0.5}
		quicUnderIt    = scaleJob{"quic", quickDisks, both{0.5, 4.4}, both{0.8, 0.65}, 0.75}
		tlsAtTheDisks  = scaleJob{"tls", modelDisks, both{5.1, 5.4}, both{0.3, 0.7}, 0.4}
		tlsUnderBoth   = scaleJob{"tls", quickDisks, both{0.6, 4.8}, both{0.8, 0.6}, 0.4}
		tlsOnAFullCore = scaleJob{"tls", modelDisks, both{5.1, 7.9}, both{0.3, 0.95}, 0.4}
	)
	for name, c := range map[string]struct {
		scaleJob
		change       func(*resultfile.Trial)
		want         resultfile.Cause
		says         string
		limitUnknown bool
	}{
		"TCP at the link's rate": {scaleJob: tcpAtTheLink, want: resultfile.CauseLink, says: "at their limit"},
		"QUIC at 1.4 times the bound": {
			scaleJob: quicUnderIt, want: resultfile.CauseTransport, says: "; use --transport tls",
		},
		"the same without a probe":     {quicUnderIt, unprobed, resultfile.CauseTransport, "dsort probe", false},
		"TLS at the disks' rate":       {scaleJob: tlsAtTheDisks, want: resultfile.CauseDisk, says: "at their limit"},
		"a second pass on a full core": {scaleJob: tlsOnAFullCore, want: resultfile.CauseCPU},
		"time lost beside a busy core": {scaleJob: tlsUnderBoth, want: resultfile.CauseDsort},
		"QUIC that holds the disks back": {
			scaleJob: scaleJob{"quic", modelDisks, both{5.1, 8.9}, both{0.2, 0.8}, 0.7},
			want:     resultfile.CauseTransport,
		},
		"a link that is not full beside an idle core": {
			scaleJob: scaleJob{"quic", quickDisks, both{0.5, 4.4}, both{0.3, 0.2}, 0.75}, want: resultfile.CauseLink,
		},
		"a job that beats the links' probe": {
			tlsUnderBoth, probedLinksAt(70e6, false), resultfile.CauseDsort, "", true,
		},
		"a probe that the core held back": {
			tlsUnderBoth, probedLinksAt(105e6, true), resultfile.CauseDsort, "", true,
		},
		"a full link that beats its probe": {
			scaleJob{"tcp", quickDisks, both{0.5, 3.6}, both{0.4, 0.3}, 0.5}, probedLinksAt(70e6, false),
			resultfile.CauseLink, "their limit is unknown", true,
		},
		"a link near its physical speed": {tcpAtTheLink, func(t *resultfile.Trial) {
			probedLinksAt(70e6, false)(t)
			resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.PhysicalSpeed = 1.2e9 })
		}, resultfile.CauseLink, "at their limit", false},
		"idle disks that beat their probe": {
			scaleJob{"tls", quickDisks, both{5, 8}, both{0.3, 0.3}, 0.4}, probedDisksAt(100e6),
			resultfile.CauseDsort, "", true,
		},
		"full disks that beat their probe": {
			tlsAtTheDisks, probedDisksAt(100e6), resultfile.CauseDisk, "kept dsort waiting", true,
		},
		"disks within the noise of their probe": {
			tlsAtTheDisks, probedDisksAt(185e6), resultfile.CauseDisk, "at their limit", false,
		},
		"hosts that keep each other from running": {tlsOnAFullCore, func(t *resultfile.Trial) {
			resulttest.EachWorker(t, func(w *resultfile.Worker) {
				w.Passes[1].StoppedSeconds = 0.4 * w.Passes[1].Seconds
			})
		}, resultfile.CauseCPU, "", false},
	} {
		trial := c.trial()
		if c.change != nil {
			c.change(&trial)
		}
		Conclude(&trial)
		got := trial.Judged()
		if !isSame(got, blaming(c.want, "")) || !strings.Contains(got.Reason+"; "+got.Advice, c.says) ||
			got.LimitUnknown != c.limitUnknown {
			t.Errorf("%s: got %+v", name, got)
		}
		if hasShare := !math.IsNaN(trial.ShareOfBound()); hasShare && c.limitUnknown {
			t.Errorf("%s: has a share of a limit that is unknown", name)
		}
	}
}

// One host may use core 0, and the other cores 0 and 1. The second one's work is most of what the first sees there.
func TestHostsOnOverlappingCoresAreNotOtherPrograms(t *testing.T) {
	trial := scaleJob{"tls", quickDisks, [2]float64{5, 8}, [2]float64{1, 1}, 0.2}.trial()
	wide := &trial.Workers[1]
	wide.Host.CoreSet = "0-1"
	wide.Host.Processors = 2
	wide.Threads = 2
	eachPass(&trial, func(w *resultfile.Worker, c *resultfile.Counters) {
		c.CPUSeconds = 0.4 * c.Seconds
		c.BusySeconds = c.Seconds
		if w == wide {
			c.CPUSeconds = 1.2 * c.Seconds
			c.BusySeconds = 1.6 * c.Seconds
		}
	})
	if f := judged(&trial); f.Cause != resultfile.CauseCPU {
		t.Errorf("got %+v", f)
	}
}

// The file is a real run on two hosts of the scale model. QUIC took 1.54 times the bound, TLS 1.12 and TCP 1.03.
func TestOnlyJobsNearTheBoundOfTheScaleModelBlameItsHardware(t *testing.T) {
	want := map[string]resultfile.Cause{
		"quic": resultfile.CauseTransport, "tls": resultfile.CauseDisk, "tcp": resultfile.CauseDisk,
	}
	for _, trial := range readStored(t, "scale-model-on-one-core").Trials {
		transport := trial.Settings.Transport
		if got := judged(&trial); got.Cause != want[transport] || len(got.Workers) > 0 {
			t.Errorf("%s: got %+v, want %s", transport, got, want[transport])
		}
		delete(want, transport)
	}
	if len(want) > 0 {
		t.Errorf("no trial for %v", want)
	}
}

func TestOnlyProvenRatesSetTheShare(t *testing.T) {
	job := scaleJob{"tls", modelDisks, [2]float64{5.3, 5.6}, [2]float64{0.3, 0.7}, 0.4}
	for name, c := range map[string]struct {
		change func(l *resultfile.Limits, worker int)
		want   float64 // NaN if there is none
	}{
		"right probes": {func(*resultfile.Limits, int) {}, 10 / 10.9},
		"one host's probe is far too low": {func(l *resultfile.Limits, worker int) {
			if worker == 0 {
				l.DiskRates = resultfile.DiskRates{DiskRead: 100e6, DiskWrite: 100e6, DiskMixed: 200e6}
				l.Disks[0].DiskRates = l.DiskRates
			}
		}, 10 / 10.9},
		"a job at twice the rates of hosts whose disks were not probed apart": {func(l *resultfile.Limits, _ int) {
			l.DiskRates = resultfile.DiskRates{DiskRead: 100e6, DiskWrite: 100e6, DiskMixed: 200e6}
			l.Disks = nil
		}, math.NaN()},
	} {
		trial := job.trial()
		for i := range trial.Workers {
			c.change(trial.Workers[i].Limits, i)
		}
		Conclude(&trial)
		if got := trial.ShareOfBound(); math.IsNaN(got) != math.IsNaN(c.want) || math.Abs(got-c.want) > 0.005 {
			t.Errorf("%s: a share of %.3f, want %.3f", name, got, c.want)
		}
	}
}

func TestALowMixedProbeLeavesTheShare(t *testing.T) {
	trial := scaleJob{"tls", modelDisks, [2]float64{5.3, 5.6}, [2]float64{0.3, 0.7}, 0.4}.trial()
	eachPass(&trial, func(w *resultfile.Worker, c *resultfile.Counters) {
		c.Disks = []meter.DiskCounters{{Read: 1e9, DeviceRead: 1e9, Written: 1e9, DeviceWritten: 1e9, WaitSeconds: 5}}
		w.Limits.DiskMixed = 300e6
		w.Limits.Disks[0].DiskMixed = 300e6
	})
	Conclude(&trial)
	if got := trial.ShareOfBound(); !(math.Abs(got-10/10.9) < 0.005) {
		t.Errorf("a share of %.3f", got)
	}
}

func TestASlowLinkIsNamedBesideOneWhoseProbeTheCoresHeldBack(t *testing.T) {
	trial := scaleJob{"tcp", quickDisks, [2]float64{0.5, 3.6}, [2]float64{0.4, 0.3}, 0.5}.trial()
	fast := trial.Workers[0].Limits
	fast.TCP = 1400e6
	fast.LinkCPUBound = true
	if got := judged(&trial); got.Cause != resultfile.CauseLink || !slices.Equal(got.Workers, []int{1}) {
		t.Errorf("got %+v", got)
	}
}
