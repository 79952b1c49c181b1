package report

import (
	"errors"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/resultfile/resulttest"
)

// spend replaces the times of every worker in a phase, and keeps its bytes.
func spend(t *resultfile.Trial, name resultfile.PhaseName, times resultfile.Work) {
	old := t.Phase(name).Workers[0].Work
	times.Bytes, times.ReadBytes, times.WriteBytes = old.Bytes, old.ReadBytes, old.WriteBytes
	resulttest.SetWork(t, name, times)
}

// waitOnPeers makes the merge wait for peers, while the shuffle takes so much CPU time.
func waitOnPeers(t *resultfile.Trial, shuffleCPU float64) {
	spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 1, TaskSeconds: 11.6})
	spend(t, resultfile.Shuffled, resultfile.Work{CPUSeconds: shuffleCPU, NetworkWait: 10.1})
}

// finishEarly makes all but the last worker end the sort in a quarter of its time.
func finishEarly(t *resultfile.Trial) []resultfile.WorkerPhase {
	spend(t, resultfile.Sort, resultfile.Work{CPUSeconds: 2, TaskSeconds: 2})
	parts := t.Phase(resultfile.Sort).Workers
	for i := range len(parts) - 1 {
		parts[i].End = 1.1
	}
	return parts
}

func probeFastLink(t *resultfile.Trial) {
	resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits.TCP, w.Limits.QUIC = 10e9, 5e9 })
}

// shrink makes a trial so many times as small and as short.
func shrink(t *resultfile.Trial, by int64) {
	work := func(w *resultfile.Work, start, end *float64) {
		w.Bytes, w.ReadBytes, w.WriteBytes = w.Bytes/by, w.ReadBytes/by, w.WriteBytes/by
		times := []*float64{start, end, &w.CPUSeconds, &w.TaskSeconds, &w.ReadWait, &w.WriteWait, &w.NetworkWait}
		for _, seconds := range times {
			*seconds /= float64(by)
		}
	}
	t.Seconds, t.Shuffle.WireBytes = t.Seconds/float64(by), t.Shuffle.WireBytes/by
	for i := range t.Phases {
		p := &t.Phases[i]
		work(&p.Work, &p.Start, &p.Seconds)
		for j := range p.Workers {
			work(&p.Workers[j].Work, &p.Workers[j].Start, &p.Workers[j].End)
		}
	}
}

var verdictCases = []struct {
	name   string
	change func(*resultfile.Trial)
	cause  Cause
	advice string
}{
	{"busy cores", func(*resultfile.Trial) {}, CPU, "more cores"},
	{"idle cores", func(t *resultfile.Trial) {
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.Cores = 8 })
	}, CPU, "only 6 of 24 cores"},
	{"slow reads", func(t *resultfile.Trial) {
		spend(t, resultfile.Sort, resultfile.Work{CPUSeconds: 1, TaskSeconds: 8, ReadWait: 7})
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 2, TaskSeconds: 11.6, ReadWait: 5, WriteWait: 3})
	}, DiskRead, "--tmp"},
	{"slow reads, seen as waits for peers", func(t *resultfile.Trial) {
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 1, TaskSeconds: 11.6, ReadWait: 3.5})
		spend(t, resultfile.Shuffled, resultfile.Work{CPUSeconds: 1, NetworkWait: 7})
	}, DiskRead, "--tmp"},
	{"slow writes", func(t *resultfile.Trial) {
		spend(t, resultfile.Sort, resultfile.Work{CPUSeconds: 1, TaskSeconds: 8, WriteWait: 7})
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 2, TaskSeconds: 11.6, WriteWait: 8})
	}, DiskWrite, "--memory"},
	{"slow fsync", func(t *resultfile.Trial) {
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 1, TaskSeconds: 11.6})
		spend(t, resultfile.Sync, resultfile.Work{WriteWait: 10})
	}, DiskWrite, "--no-sync"},
	{"a slow link", func(t *resultfile.Trial) {
		waitOnPeers(t, 1)
		t.Settings.Compress = "none"
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits.TCP, w.Limits.QUIC = 250e6, 250e6 })
	}, Link, "--compress auto"},
	{"a link that only QUIC finds slow", func(t *resultfile.Trial) {
		waitOnPeers(t, 1)
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits.TCP, w.Limits.QUIC = 10e9, 120e6 })
	}, Link, "--network"},
	{"idle peers on an idle link", func(t *resultfile.Trial) { waitOnPeers(t, 1); probeFastLink(t) },
		BusyHost, "other programs"},
	{"a tiny job on an idle link", func(t *resultfile.Trial) { waitOnPeers(t, 1); probeFastLink(t); shrink(t, 100) },
		Overhead, "--size"},
	{"a tiny job on the user's data", func(t *resultfile.Trial) { t.Seconds, t.Settings.Data = 30, "" },
		Overhead, "a larger input would"},
	{"a full link, on which QUIC also costs much", func(t *resultfile.Trial) {
		waitOnPeers(t, 6)
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Limits.TCP, w.Limits.QUIC = 125e6, 120e6 })
	}, Link, "--network"},
	{"idle peers on loopback", func(t *resultfile.Trial) {
		waitOnPeers(t, 1)
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.Loopback = true })
	}, BusyHost, "other programs"},
	{"QUIC on every core", func(t *resultfile.Trial) { waitOnPeers(t, 10) }, QUICCPU, "--transport tcp"},
	{"QUIC on one core of many", func(t *resultfile.Trial) {
		waitOnPeers(t, 6)
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.Cores, w.Threads = 16, 16 })
		spend(t, resultfile.Sort, resultfile.Work{CPUSeconds: 60, TaskSeconds: 8})
	}, QUICCPU, "--transport tcp"},
	{"workers that share a host's cores", func(t *resultfile.Trial) {
		waitOnPeers(t, 3)
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 0.1, TaskSeconds: 11.6})
		resulttest.EachWorker(t, func(w *resultfile.Worker) { w.Host.Name = "one" })
	}, QUICCPU, "--transport tcp"},
	{"a timed codec", func(t *resultfile.Trial) { waitOnPeers(t, 10); t.Shuffle.CodecSeconds = 28 },
		Codec, "--compress none"},
	{"zstd over TCP", func(t *resultfile.Trial) {
		waitOnPeers(t, 10)
		t.Settings.Transport, t.Settings.Compress = "tcp", "zstd"
		t.Shuffle.CodecBytes, t.Shuffle.WireBytes = t.Shuffle.Bytes, t.Shuffle.Bytes/4
	}, Codec, "--compress s2"},
	{"one slow worker", func(t *resultfile.Trial) { finishEarly(t) }, SlowWorker, "worker 2 (node2:/data/out)"},
	{"one worker with most of the input", func(t *resultfile.Trial) { finishEarly(t)[2].Bytes *= 4 },
		UnevenInput, "worker 2"},
	{"other programs", func(t *resultfile.Trial) {
		spend(t, resultfile.Sort, resultfile.Work{CPUSeconds: 2, TaskSeconds: 8})
		spend(t, resultfile.Merge, resultfile.Work{CPUSeconds: 2, TaskSeconds: 11.6})
	}, BusyHost, "other programs"},
	{"a tiny job", func(t *resultfile.Trial) { t.Seconds = 30 }, Overhead, "--size"},
	{"a failure", func(t *resultfile.Trial) { t.Fail(errors.New("lost")) }, Unknown, "failed"},
	{"no times", func(t *resultfile.Trial) { t.Phases = []resultfile.Phase{{Name: resultfile.Sort, Seconds: 9}} },
		Unknown, "no waiting or CPU times"},
}

func TestJudge(t *testing.T) {
	for _, c := range verdictCases {
		trial := resulttest.Trial(3)
		c.change(&trial)
		if v := Judge(&trial); v.Cause != c.cause || !strings.Contains(v.Sentence, c.advice) {
			t.Errorf("%s: got %+v, want %s and %q", c.name, v, c.cause, c.advice)
		}
	}
}

func TestWaitsForASlowPeerAreNotTheLink(t *testing.T) {
	trial := resulttest.Trial(3)
	finishEarly(&trial)
	waitOnPeers(&trial, 1)
	trial.Phase(resultfile.Shuffled).Workers[2].NetworkWait = 0
	if v := Judge(&trial); v.Cause != SlowWorker || v.Worker != 2 || v.Share < 0.7 {
		t.Errorf("got %+v", v)
	}
}
