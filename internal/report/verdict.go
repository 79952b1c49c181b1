package report

import (
	"cmp"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"github.com/dsort/dsort/internal/resultfile"
)

// Cause is what held a job back.
type Cause string

// The causes.
const (
	Unknown     Cause = "unknown" // the trial failed, or its file has no waiting or CPU times
	DiskRead    Cause = "disk read"
	DiskWrite   Cause = "disk write"
	Link        Cause = "link"
	QUICCPU     Cause = "QUIC's CPU cost"
	Codec       Cause = "codec"
	CPU         Cause = "CPU"
	SlowWorker  Cause = "slow worker"
	UnevenInput Cause = "uneven input"
	BusyHost    Cause = "busy host" // tasks neither ran nor waited for files or peers
	Overhead    Cause = "overhead"  // start-up, sampling and time between stages
)

// Verdict names a trial's bottleneck.
type Verdict struct {
	Cause    Cause
	Share    float64 // of the trial's time
	Worker   int     // for SlowWorker and UnevenInput, an index into Trial.Workers; otherwise -1
	Sentence string  // the cause, and what would help
}

const (
	// saturated is the share of the cores past which waiting is only waiting for a core.
	saturated = 0.8
	// nearLimit is the share of a probed limit past which that limit explains a wait.
	nearLimit = 0.7
	// nearIdle is the share of a probed limit under which that limit explains none.
	nearIdle = 0.25
	// brief is the seconds under which a stage's waits for idle peers are those of connecting and starting.
	brief = 0.5
	// straggling is how many times as long as the others a worker must take to stand out.
	straggling = 1.5
	// stragglerShare of the job, spent waiting for one worker, outweighs every other cause, because
	// those are measured on that worker too.
	stragglerShare = 0.25
)

// ledger books each second of a trial to a cause.
type ledger struct {
	trial     *resultfile.Trial
	seconds   map[Cause]float64
	waitedFor map[Cause]map[int]float64 // by worker
}

// Judge finds what t spent most of its time on, from its measured waiting and CPU times.
func Judge(t *resultfile.Trial) Verdict {
	unknown := Verdict{Unknown, 0, -1, "unknown, as the result holds no waiting or CPU times."}
	if t.Error != nil {
		unknown.Sentence = "unknown, as the trial failed."
		return unknown
	}
	l := ledger{t, map[Cause]float64{Overhead: Unstaged(t)}, map[Cause]map[int]float64{SlowWorker: {}, UnevenInput: {}}}
	measured := false
	for _, s := range Stages(t) {
		work := s.Work()
		measured = measured || work.CPUSeconds+waits(work) > 0
		l.bookStage(s)
	}
	if !measured || t.Seconds <= 0 {
		return unknown
	}
	v := Verdict{Cause: l.heaviest(), Worker: -1}
	v.Share = l.seconds[v.Cause] / t.Seconds
	if v.Cause == DiskRead || v.Cause == DiskWrite {
		v.Share = (l.seconds[DiskRead] + l.seconds[DiskWrite]) / t.Seconds
	}
	v.Share = min(v.Share, 1)
	if v.Cause == SlowWorker || v.Cause == UnevenInput {
		v.Worker = l.mostWaitedFor(v.Cause)
	}
	v.Sentence = explain(t, v)
	return v
}

func waits(w resultfile.Work) float64 { return w.ReadWait + w.WriteWait + w.NetworkWait }

// TaskSeconds returns the time of which w's waits are shares.
func TaskSeconds(w resultfile.Work) float64 {
	return max(cmp.Or(w.TaskSeconds, w.CPUSeconds+waits(w)), waits(w))
}

func (l *ledger) heaviest() Cause {
	most := func(causes ...Cause) Cause {
		return slices.MaxFunc(causes, func(a, b Cause) int { return cmp.Compare(l.seconds[a], l.seconds[b]) })
	}
	if worker := most(SlowWorker, UnevenInput); l.seconds[worker] >= stragglerShare*l.trial.Seconds {
		return worker
	}
	// Reads and writes wait for the same disks, so they are weighed together.
	other := most(CPU, QUICCPU, Codec, Link, BusyHost, Overhead, SlowWorker, UnevenInput)
	if l.seconds[DiskRead]+l.seconds[DiskWrite] > l.seconds[other] {
		return most(DiskRead, DiskWrite)
	}
	return other
}

func (l *ledger) mostWaitedFor(cause Cause) int {
	worker := -1
	for i := range l.trial.Workers {
		if l.waitedFor[cause][i] > l.waitedFor[cause][worker] {
			worker = i
		}
	}
	return worker
}

func (l *ledger) bookWorker(cause Cause, worker int, seconds float64) {
	l.seconds[cause] += seconds
	l.waitedFor[cause][worker] += seconds
}

func (l *ledger) bookStage(s Stage) {
	wall, work := s.Seconds(), s.Work()
	if wall <= 0 {
		return
	}
	if len(s.Phases) == 1 && s.Has(resultfile.Sample) {
		l.seconds[Overhead] += wall
		return
	}
	if cores := Cores(l.trial); cores > 0 && work.CPUSeconds >= saturated*cores*wall {
		l.bookCPU(s, wall)
		return
	}
	wall -= l.bookStraggler(s)
	tasks := TaskSeconds(work)
	if tasks <= 0 {
		return
	}
	l.seconds[DiskRead] += wall * work.ReadWait / tasks
	l.seconds[DiskWrite] += wall * work.WriteWait / tasks
	l.bookPeerWait(s, wall*work.NetworkWait/tasks)

	// More tasks than cores take turns, so only as many as there are cores could have run.
	active := wall * (1 - waits(work)/tasks)
	couldRun := min(tasks-waits(work), active*cmp.Or(Cores(l.trial), 1))
	if work.CPUSeconds < 0.6*couldRun {
		l.seconds[BusyHost] += active
	} else {
		l.bookCPU(s, active)
	}
}

// bookCPU divides seconds between the sort, the transport and the codec, by their CPU times.
func (l *ledger) bookCPU(s Stage, seconds float64) {
	var shuffling float64
	if total := s.Work().CPUSeconds; total > 0 && s.Has(resultfile.Shuffled) {
		shuffling = seconds * min(l.trial.Phase(resultfile.Shuffled).CPUSeconds/total, 1)
	}
	l.seconds[CPU] += seconds - shuffling
	l.bookShuffleCPU(shuffling)
}

func (l *ledger) bookShuffleCPU(seconds float64) {
	t := l.trial
	coding := seconds * codecShare(t)
	l.seconds[Codec] += coding
	if t.Settings.Transport == "quic" {
		l.seconds[QUICCPU] += seconds - coding
	} else {
		l.seconds[CPU] += seconds - coding
	}
}

// codecShare returns the codec's share of the shuffle's CPU time. If that was not timed, it is
// estimated from the bytes through codec and transport, and their rough costs relative to TCP's.
func codecShare(t *resultfile.Trial) float64 {
	if total := t.Phase(resultfile.Shuffled).CPUSeconds; total > 0 && t.Shuffle.CodecSeconds > 0 {
		return min(t.Shuffle.CodecSeconds/total, 1)
	}
	if t.Shuffle.CodecBytes <= 0 {
		return 0
	}
	codecCost, wireCost := 3.0, 1.0
	if t.Settings.Compress == "zstd" {
		codecCost = 8
	}
	switch t.Settings.Transport {
	case "quic":
		wireCost = 12
	case "tls":
		wireCost = 3
	}
	coding := codecCost * float64(t.Shuffle.CodecBytes)
	return coding / (coding + wireCost*float64(max(t.Shuffle.WireBytes, 0)))
}

// bookStraggler books the time for which the others waited for the last worker, and returns it.
func (l *ledger) bookStraggler(s Stage) float64 {
	parts := s.parts(len(l.trial.Workers))
	if len(parts) < 2 {
		return 0
	}
	slices.SortStableFunc(parts, func(a, b resultfile.WorkerPhase) int { return cmp.Compare(a.End, b.End) })
	last, others := parts[len(parts)-1], parts[:len(parts)-1]
	took := last.End - s.Start
	usual := median(others, func(p resultfile.WorkerPhase) float64 { return p.End - s.Start })
	if took <= 0 || took < straggling*usual {
		return 0
	}
	// Whichever explains more of the difference: more bytes, or fewer bytes a second.
	cause := SlowWorker
	more := float64(last.Bytes) / median(others, func(p resultfile.WorkerPhase) float64 { return float64(p.Bytes) })
	if more*more >= took/usual {
		cause = UnevenInput
	}
	l.bookWorker(cause, last.Worker, took-usual)
	return took - usual
}

// bookPeerWait finds out why peers were slow to send: the link, their disks, one of them, or the
// CPU cost of sending, which stops at one core for a connection however many are idle.
func (l *ledger) bookPeerWait(s Stage, seconds float64) {
	t, work := l.trial, s.Work()
	wireRate := float64(t.Shuffle.WireBytes) / (s.headStart(t) + s.Seconds())
	link := LinkRate(t.Workers)
	senders := min(float64(WorkerCount(t)), cmp.Or(Cores(t), 1))
	shuffleLoad := t.Phase(resultfile.Shuffled).CPUSeconds / s.Seconds() / senders
	read, _ := DeviceBytes(t, s)
	// A peer's runs come off its disk no faster than a worker's own.
	peersReadWait := work.ReadWait * float64(WorkerCount(t)-1)
	linkIsClear := OnLoopback(t.Workers) || wireRate < nearIdle*transportRate(t)

	switch slow := l.mostWaitedFor(SlowWorker); {
	case link > 0 && wireRate >= nearLimit*link:
		l.seconds[Link] += seconds
	case slow >= 0 && othersWaitFor(slow, s.parts(len(t.Workers))):
		l.bookWorker(SlowWorker, slow, seconds)
	case peersReadWait > work.NetworkWait/2, read > 0 && storageFloor(t, s).Seconds >= nearLimit*s.Seconds():
		l.seconds[DiskRead] += seconds
	case shuffleLoad >= nearLimit, linkIsClear && shuffleLoad >= nearLimit/3:
		l.bookShuffleCPU(seconds)
	case linkIsClear && s.Seconds() < brief:
		l.seconds[Overhead] += seconds
	case linkIsClear: // so the peers themselves were kept waiting
		l.seconds[BusyHost] += seconds
	default:
		l.seconds[Link] += seconds
	}
}

// othersWaitFor reports whether worker waits for peers far less than they do.
func othersWaitFor(worker int, parts []resultfile.WorkerPhase) bool {
	own := parts[worker].NetworkWait
	others := slices.Delete(parts, worker, worker+1)
	return own < median(others, func(p resultfile.WorkerPhase) float64 { return p.NetworkWait })/2
}

func median[T any](items []T, value func(T) float64) float64 {
	return sample(items, value).Quantile(0.5)
}

func sample[T any](items []T, value func(T) float64) *stats.Sample {
	s := &stats.Sample{Xs: make([]float64, len(items))}
	for i, item := range items {
		s.Xs[i] = value(item)
	}
	return s.Sort()
}
