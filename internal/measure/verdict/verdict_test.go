package verdict

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func blaming(cause resultfile.Cause, device string, workers ...int) resultfile.Verdict {
	return resultfile.Verdict{Cause: cause, Workers: workers, Device: device}
}

// planted has the cause and the advice for each file in testdata. "make prove-verdict" writes them to
// bin/verdicts, from a rig on which each cause was planted. A verdict without a cause is any that names no culprit.
var planted = map[string]struct {
	resultfile.Verdict
	advice string
}{
	"nothing-wrong":               {blaming("", ""), ""},
	"all-disks-slow":              {blaming(resultfile.CauseDisk, ""), "faster disks"},
	"one-disk-at-half-speed":      {blaming(resultfile.CauseDisk, "d1", 1), "fix or replace"},
	"all-links-slow":              {blaming(resultfile.CauseLink, ""), "a faster network"},
	"one-link-at-half-speed":      {blaming(resultfile.CauseLink, "eth0", 1), "check its cables"},
	"one-path-slow":               {blaming(resultfile.CauseLink, "eth0", 1, 2), "check its cables"},
	"quota-on-all-hosts":          {blaming(resultfile.CauseCPU, ""), "raise it"},
	"quota-on-one-host":           {blaming(resultfile.CauseCPU, "", 1), "raise it"},
	"another-program-on-one-disk": {blaming(resultfile.CauseOthers, "d1", 1), "stop them"},
	"one-worker-paused":           {blaming(resultfile.CauseOthers, "", 1), "stop what pauses"},
	"uneven-input":                {blaming(resultfile.CauseUneven, "", 1), "spread the files"},
	"too-little-memory":           {blaming(resultfile.CauseMemory, ""), "use --memory"},
	"a-costly-codec":              {blaming(resultfile.CauseCodec, ""), "use --compress none"},
	// In its fifth trial the healthy disk takes so many writes that it works nearly as long as the slow one.
	"one-slow-and-one-busy-disk": {blaming(resultfile.CauseDisk, "d1", 1), "fix or replace"},
}

// gainsTooLittle has the planted causes whose advice is withheld, since following it would save under a fifth of the
// time. The links would limit even input, and QUIC keeps the cores busy without a codec too.
var gainsTooLittle = map[string]bool{
	"uneven-input over tcp": true, "uneven-input over quic": true, "a-costly-codec over quic": true,
}

func readStored(t *testing.T, name string) resultfile.File {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", name+".json.gz"))
	if err != nil {
		t.Fatal(err)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	file, err := resultfile.Read("-", text)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func readPlanted(t *testing.T, name string) []resultfile.Trial {
	t.Helper()
	file := readStored(t, name)
	if len(file.Series()) != 2 {
		t.Fatalf("%s has not both transports", name)
	}
	return file.Trials
}

// judgement is all that Judge returns.
type judgement struct {
	resultfile.Verdict
	Bound float64
}

func judged(t *resultfile.Trial) (j judgement) {
	j.Verdict, j.Bound = Judge(t)
	return j
}

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s: got %.4g, want %.4g", name, got, want)
	}
}

func isSame(got, want resultfile.Verdict) bool {
	return (want.Cause == "" || got.Cause == want.Cause) && slices.Equal(got.Workers, want.Workers) &&
		got.Device == want.Device
}

func TestPlantedCausesAreNamed(t *testing.T) {
	for name, want := range planted {
		for i, trial := range readPlanted(t, name) {
			f := judged(&trial)
			advice := want.advice
			if gainsTooLittle[name+" over "+trial.Settings.Transport] {
				advice = ""
			}
			isAdvised := strings.HasPrefix(f.Advice, advice) && (f.Advice == "") == (advice == "")
			if !isSame(f.Verdict, want.Verdict) || !isAdvised {
				t.Errorf("%s, trial %d: got %+v", name, i+1, f)
			}
			if f.LimitUnknown {
				t.Errorf("%s, trial %d: the probe counts as refuted by %+v", name, i+1, f.Raised)
			}
			// A bound that is too high is cut to the trial's time, so it must stay below that time here.
			if f.Bound <= 0 || f.Bound >= trial.Seconds {
				t.Errorf("%s, trial %d: a bound of %v s for %v s", name, i+1, f.Bound, trial.Seconds)
			}
		}
	}
}

// Workers that a user starts are not probed.
func TestPlantedCausesAreNamedWithoutAProbe(t *testing.T) {
	for name, want := range planted {
		for i, trial := range readPlanted(t, name) {
			resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.Limits = nil })
			if f := judged(&trial); !isSame(f.Verdict, want.Verdict) || f.Bound != 0 {
				t.Errorf("%s, trial %d: got %+v", name, i+1, f)
			}
		}
	}
}

func TestTheBoundIsThatOfTheRigsSettings(t *testing.T) {
	// 48 MB on each of 3 hosts. One slow part leaves the typical host as it is.
	for name, want := range map[string]float64{
		"nothing-wrong": 2 * 48 / 16.0, "all-disks-slow": 2 * 48 / 8.0, "one-disk-at-half-speed": 2 * 48 / 16.0,
		"one-link-at-half-speed": 2 * 48 / 16.0, "uneven-input": 2 * 48 / 16.0,
	} {
		near(t, name, judged(&readPlanted(t, name)[0]).Bound, want, 0.1)
	}
}

func eachPass(t *resultfile.Trial, change func(w *resultfile.Worker, pass *resultfile.Counters)) {
	resulttest.EachWorker(t, func(w *resultfile.Worker) {
		for i := range w.Passes {
			change(w, &w.Passes[i].Counters)
		}
	})
}

// speedUp makes the probed disks so many times as fast.
func speedUp(w *resultfile.Worker, times float64) {
	for _, r := range []*resultfile.DiskRates{&w.Limits.DiskRates, &w.Limits.Disks[0].DiskRates,
		&w.Limits.Disks[1].DiskRates} {
		*r = resultfile.DiskRates{DiskRead: times * r.DiskRead, DiskWrite: times * r.DiskWrite,
			DiskMixed: times * r.DiskMixed}
	}
}

func fastDisks(t *resultfile.Trial) {
	resulttest.EachWorker(t, func(w *resultfile.Worker) { speedUp(w, 10) })
}

// compress fills the cores, 30% of them with a codec that makes the shuffle so many times smaller.
func compress(t *resultfile.Trial, times int64) {
	fastDisks(t)
	eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) { c.CPUSeconds = 15 * c.Seconds })
	resulttest.SetWork(t, resultfile.Shuffled, resultfile.Work{CPUSeconds: 110})
	t.Shuffle.WireBytes = t.Shuffle.Bytes / times
	t.Shuffle.CodecSeconds = 130
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*resultfile.Trial)
		want   resultfile.Verdict
		says   string
	}{
		"runs in memory on full disks": {func(*resultfile.Trial) {}, blaming(resultfile.CauseDisk, ""),
			"; faster disks"},
		"nothing near its limit": {
			fastDisks, blaming(resultfile.CauseDsort, ""), "lost in dsort or to other programs",
		},
		"a tiny job": {func(t *resultfile.Trial) { t.Seconds = 30 },
			blaming(resultfile.CauseDsort, ""), "start-up"},
		"idle disks": {func(t *resultfile.Trial) {
			resulttest.EachWorker(t, func(w *resultfile.Worker) { speedUp(w, 2) })
			eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) {
				c.Disks[0].Add(c.Disks[1], 1)
				c.Disks[0].WaitSeconds = c.Disks[1].WaitSeconds
				c.Disks[1] = meter.DiskCounters{}
			})
		}, blaming(resultfile.CauseDisk, "/data/a"), "; spread the input"},
		"a disk that has slowed since the probe": {func(t *resultfile.Trial) {
			fastDisks(t)
			eachPass(t, func(w *resultfile.Worker, c *resultfile.Counters) {
				c.Disks[0].WaitSeconds /= 10
				if w != &t.Workers[2] {
					c.Disks[1].WaitSeconds /= 10
				}
			})
		}, blaming(resultfile.CauseDisk, "/data/b", 2), "the disk of /data/b on node2"},
		"a host with more workers": {func(t *resultfile.Trial) {
			t.Workers[2].Host = t.Workers[1].Host
			for i := range t.Workers {
				w := &t.Workers[i]
				for d := range w.Disks {
					w.Disks[d].ID = w.Host.Boot + w.Disks[d].Path
					w.Limits.Disks[d].ID = w.Host.Boot + w.Disks[d].Path
				}
			}
			speedUp(&t.Workers[0], 2)
			for i := range t.Workers[0].Passes {
				disks := t.Workers[0].Passes[i].Disks
				disks[0].WaitSeconds = disks[0].WaitSeconds / 2
				disks[1].WaitSeconds = disks[1].WaitSeconds / 2
			}
		}, blaming(resultfile.CauseUneven, "", 1, 2), "node1 had"},
		"a host with most of the input": {func(t *resultfile.Trial) {
			for _, light := range []*resultfile.Worker{&t.Workers[0], &t.Workers[2]} {
				light.RecordsIn /= 4
				for pass := range light.Passes {
					light.Passes[pass].Add(light.Passes[pass].Counters, -0.75)
				}
			}
		}, blaming(resultfile.CauseUneven, "", 1), "; spread the files"},
		"a disk for the input and one for the output": {func(t *resultfile.Trial) {
			resulttest.EachWorker(t, func(w *resultfile.Worker) {
				speedUp(w, 2)
				for pass := range 2 {
					disks := w.Passes[pass].Disks
					disks[pass].Add(disks[1-pass], 1)
					disks[pass].WaitSeconds = disks[1-pass].WaitSeconds
					disks[1-pass] = meter.DiskCounters{}
				}
			})
		}, blaming(resultfile.CauseDisk, "/data/b"), "had the most to do"},
		"the cache of a file system without a device": {func(t *resultfile.Trial) {
			t.Settings.Cold = false
			t.Settings.Sync = false
			resulttest.EachWorker(t, func(w *resultfile.Worker) {
				w.DiskReadBytes = 0
				w.Disks[0].Counted = false
				w.Disks[1].Counted = false
			})
			eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) {
				c.Disks[0].DeviceWritten = 0
				c.Disks[1].DeviceWritten = 0
			})
		}, blaming(resultfile.CauseDsort, ""), "lost in dsort"},
		"busy cores that dsort has no use for": {func(t *resultfile.Trial) {
			fastDisks(t)
			eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) {
				c.CPUSeconds = 0.5
				c.BusySeconds = 16 * c.Seconds
			})
		}, blaming(resultfile.CauseDsort, ""), "lost in dsort"},
		"an extra merge that a cgroup forces": {func(t *resultfile.Trial) {
			t.Bytes = 3e12
			t.Settings.Memory = 64e6
			resulttest.SetWork(t, resultfile.Merge, resultfile.Work{WriteBytes: 2e12})
			resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.UsableMemory = 128e6 })
		}, blaming(resultfile.CauseDisk, ""), "the disks"},
		"busy cores": {func(t *resultfile.Trial) {
			fastDisks(t)
			eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) { c.CPUSeconds = 15 * c.Seconds })
		}, blaming(resultfile.CauseCPU, ""), "; more cores"},
		"few threads": {func(t *resultfile.Trial) {
			fastDisks(t)
			resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Threads = 1 })
		}, blaming(resultfile.CauseCPU, ""), "; raise --threads"},
		"cores that QUIC fills": {func(t *resultfile.Trial) {
			fastDisks(t)
			eachPass(t, func(_ *resultfile.Worker, c *resultfile.Counters) { c.CPUSeconds = 15 * c.Seconds })
			resulttest.SetWork(t, resultfile.Shuffled, resultfile.Work{CPUSeconds: 70})
		}, blaming(resultfile.CauseTransport, ""), "48% of the CPU time; use --transport tls"},
		"a codec that saves nothing": {
			func(t *resultfile.Trial) { compress(t, 1) }, blaming(resultfile.CauseCodec, ""), "; use --compress none",
		},
		"a codec that spares QUIC more than it costs": {
			func(t *resultfile.Trial) { compress(t, 5) }, blaming(resultfile.CauseTransport, ""), "--transport tls",
		},
		"a link that QUIC cannot fill": {func(t *resultfile.Trial) {
			fastDisks(t)
			resulttest.EachWorker(t, func(w *resultfile.Worker) {
				w.Limits.QUIC = 115e6
				w.Limits.TLS = 900e6
			})
		}, blaming(resultfile.CauseTransport, ""), "only 10% of what the links can; use --transport tls"},
		"QUIC that beats its probe": {func(t *resultfile.Trial) {
			fastDisks(t)
			resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits.QUIC = 70e6 })
		}, blaming(resultfile.CauseDsort, ""), "lost in dsort"},
		"cores that others fill on one host": {func(t *resultfile.Trial) {
			fastDisks(t)
			for i := range t.Workers[1].Passes {
				t.Workers[1].Passes[i].BusySeconds = 16 * t.Workers[1].Passes[i].Seconds
			}
		}, blaming(resultfile.CauseOthers, "", 1), "89% of the CPU time on node1"},
		"a link that others fill": {func(t *resultfile.Trial) {
			fastDisks(t)
			for i := range t.Workers[0].Passes {
				t.Workers[0].Passes[i].LinkIn = int64(1150e6 * t.Workers[0].Passes[i].Seconds)
			}
		}, blaming(resultfile.CauseOthers, "eth0", 0), "of the link eth0 on node0"},
		"an extra merge": {func(t *resultfile.Trial) {
			t.Bytes = 3e12
			t.Settings.Memory = 64e6
			resulttest.SetWork(t, resultfile.Merge, resultfile.Work{WriteBytes: 2e12})
		}, blaming(resultfile.CauseMemory, ""), "merged twice"},
	} {
		trial := resulttest.Measured(3)
		c.change(&trial)
		if f := judged(&trial); !isSame(f.Verdict, c.want) || !strings.Contains(f.Reason+"; "+f.Advice, c.says) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestABusyLinkIsNotBlamedWithASlowOne(t *testing.T) {
	trial := resulttest.Measured(5)
	fastDisks(&trial)
	slow, busy := trial.Workers[1].Limits, &trial.Workers[2].Passes[1]
	slow.TCP = 140e6
	slow.QUIC = 140e6
	busy.WireIn *= 7
	if f := judged(&trial); !isSame(f.Verdict, blaming(resultfile.CauseLink, "eth0", 1)) || f.Advice != linkAdvice {
		t.Errorf("got %+v", f)
	}
}

func TestAJobThatBeatsItsProbeLeavesTheLimitUnknown(t *testing.T) {
	trial := resulttest.Measured(2)
	f := judged(&trial)
	near(t, "the bound", f.Bound, 1000.0/260+1000.0/180, 1e-9)
	if len(f.Raised) > 0 {
		t.Errorf("raised %+v", f.Raised)
	}
	speedUp(&trial.Workers[1], 0.5)
	f = judged(&trial)
	near(t, "the bound, which the other host proves", f.Bound, 1000.0/260+1000.0/180, 1e-9)
	want := resultfile.Raise{Limit: "reading the disk of /data/a on node1", Probed: 65e6, Reached: 125e6}
	if len(f.Raised) != 4 || f.Raised[0] != want {
		t.Errorf("raised %+v", f.Raised)
	}
	if f.LimitUnknown {
		t.Error("the other host's probe does not count")
	}
	near(t, "the share of the time that dsort waited", hardware.Uses(&trial)[1].Disk.Share, (3.9+5.6)/9.8, 1e-9)
	speedUp(&trial.Workers[0], 0.5)
	if !judged(&trial).LimitUnknown {
		t.Error("the job's own rate counts as the limit")
	}
}

func TestALongJobThatWasResumedIsNotCalledTooSmall(t *testing.T) {
	trial := readPlanted(t, "all-links-slow")[0]
	trial.Faults = []resultfile.Fault{{Kind: resultfile.FaultMaster}}
	trial.Seconds *= 10 // the counts of the earlier workers were lost with their master
	if f := judged(&trial); !strings.HasPrefix(f.Reason, "the recovery from faults") {
		t.Errorf("got %+v", f)
	}
}

func TestATrialWithFaultsGetsNoAdvice(t *testing.T) {
	for _, isProbed := range []bool{true, false} {
		trial := readPlanted(t, "all-links-slow")[0]
		trial.Faults = []resultfile.Fault{{Kind: resultfile.FaultMaster}}
		if !isProbed {
			resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.Limits = nil })
		}
		f := judged(&trial)
		if f.Advice != "" || !strings.HasSuffix(f.Reason, "time, as far as a trial with faults can tell") {
			t.Errorf("got %+v", f)
		}
	}
}

func TestOnlyFinishedTrialsGetAVerdict(t *testing.T) {
	good, failed, probe := resulttest.Measured(2), resulttest.Measured(2), resulttest.Probe()
	failed.Fail(errors.New("lost"))
	for _, trial := range []*resultfile.Trial{&good, &failed, &probe} {
		Conclude(trial)
		if (trial.Verdict != nil) != (trial == &good) || (trial.BoundSeconds > 0) != (trial == &good) {
			t.Errorf("%s: got %+v and %v s", trial.Failure(), trial.Verdict, trial.BoundSeconds)
		}
	}
}

func TestAShareNeedsAllIOToReachDevices(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*resultfile.Trial)
		inMemory bool
	}{
		"cold":                  {func(*resultfile.Trial) {}, false},
		"warm, but not cached":  {func(t *resultfile.Trial) { t.Settings.Cold = false }, false},
		"output that may wait":  {func(t *resultfile.Trial) { t.Settings = resultfile.Settings{} }, true},
		"writes to tmpfs":       {func(t *resultfile.Trial) { t.Workers[1].DiskWriteBytes /= 4 }, true},
		"one host from a cache": {func(t *resultfile.Trial) { t.Workers[1].DiskReadBytes /= 4 }, true},
	} {
		trial := resulttest.Measured(2)
		c.change(&trial)
		if f := judged(&trial); f.InMemory != c.inMemory || f.Bound <= 0 {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestAFaultCanOnlyLowerTheShare(t *testing.T) {
	healthy, faulty := resulttest.Measured(4), resulttest.Measured(4)
	for i := range faulty.Workers[1].Limits.Disks {
		faulty.Workers[1].Limits.Disks[i].DiskWrite /= 2
	}
	faulty.Workers[1].Limits.DiskWrite /= 2
	faulty.Seconds += 5.6
	eachPass(&faulty, func(_ *resultfile.Worker, c *resultfile.Counters) { c.Seconds *= 1.56 })
	near(t, "the bound", judged(&faulty).Bound, judged(&healthy).Bound, 1e-9)
}

func TestAnUplinkIsInTheBoundAndOtherProgramsDoNotHideIt(t *testing.T) {
	trial := resulttest.Measured(4)
	trial.Seconds = 45
	for i := range trial.Workers {
		w := &trial.Workers[i]
		w.Passes[1].Seconds = 40.8
		for pass := range w.Passes {
			w.Passes[pass].BusySeconds = 16 * w.Passes[pass].Seconds
			w.Passes[pass].CPUSeconds = 2 * w.Passes[pass].Seconds
		}
		if i >= 2 {
			w.Limits.Uplink = &resultfile.Uplink{Group: 1, Rate: 25e6}
		}
	}
	got := judged(&trial)
	if got.Cause != resultfile.CauseLink || !strings.Contains(got.Reason, "node[2-3] and node[0-1] share 200 Mbit/s") {
		t.Errorf("got %+v", got)
	}
	near(t, "the bound", got.Bound, 40, 1e-9)
}
