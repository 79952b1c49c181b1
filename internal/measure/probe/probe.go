package probe

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/netprobe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

// DirName is the directory, in each scratch directory, where a probe leaves files for its caller to remove.
const DirName = "probe"

// Share is a worker's share of its host.
type Share struct {
	call.Claims
	Budget mem.Budget
	// Neighbours is how many workers are on the host, this one included.
	Neighbours int
	// IPs are the addresses by which peers reach the worker.
	IPs []netip.Addr
}

// Worker is one of the workers to measure.
type Worker struct {
	Share
	Agent call.Caller
	// GivenName is the user's name for the worker's host. AsGiven turns a path there into the directory that the user
	// gave.
	GivenName string
	AsGiven   func(path string) string

	// The probe fills in Limits and Machine as it goes.
	Limits  resultfile.Limits
	Machine resultfile.Host
}

// Group is workers that are measured together.
type Group struct {
	Workers []Worker
	// Each calls do with the index of every worker at once, and returns the first failure.
	Each func(ctx context.Context, do func(ctx context.Context, worker int) error) error
	// LostAgent reports whether an agent has failed, or has been started again, since the probe began.
	LostAgent func() bool
	Note      func(text string)
	// Step is told what is measured next, how much of the probe is done, and about how long the rest will take.
	Step func(name string, done float64, left time.Duration)

	Token auth.Token
	// Needed has the transports that trials will use. Peers get Timeout to answer on one of those.
	Needed  []netshuffle.Transport
	Timeout time.Duration
	// LeavesOut says that trials will do without the hosts that are cut off from the others.
	LeavesOut bool
	// StorePrefix, if set, is where the object store is measured. The caller removes the objects.
	StorePrefix string

	// The probe fills in Broken with the transports that do not work between the workers.
	Broken map[netshuffle.Transport]error
}

// ask calls a method on all of a group's agents at once, and returns their answers by worker.
func ask[Request, Answer any](
	ctx context.Context, g *Group, method call.Method[Request, Answer], request func(worker int) Request,
) ([]Answer, error) {
	answers := make([]Answer, len(g.Workers))
	return answers, g.Each(ctx, func(ctx context.Context, i int) (err error) {
		answers[i], err = method.Call(ctx, g.Workers[i].Agent, request(i))
		return err
	})
}

// stage is a part of a probe, with about how long it takes.
type stage struct {
	name    string
	time    time.Duration
	measure func(context.Context) error
}

// Measure fills in the workers' limits.
func (g *Group) Measure(ctx context.Context, e Effort) error {
	g.Broken = map[netshuffle.Transport]error{}
	machines, err := ask(ctx, g, describeMethod, func(i int) Share { return g.Workers[i].Share })
	if err != nil {
		return err
	}
	for i, machine := range machines {
		machine.Given = g.Workers[i].GivenName
		g.Workers[i].Machine = machine
	}
	stages := slices.Concat(g.machineStages(e), g.networkStages(e))
	if g.StorePrefix != "" && !e.onlyParts {
		stages = append(stages, stage{"the object store", 4 * storeRound * e.longest, func(ctx context.Context) error {
			return g.measureStore(ctx, e)
		}})
	}
	var total, done time.Duration
	for _, s := range stages {
		total += s.time
	}
	for _, s := range stages {
		g.Step(s.name, done.Seconds()/total.Seconds(), total-done)
		if err := s.measure(ctx); err != nil {
			return err
		}
		done += s.time
	}
	return nil
}

// cluster arranges what has been measured so far.
func (g *Group) cluster() *hardware.Cluster {
	workers := make([]resultfile.Worker, len(g.Workers))
	for i := range g.Workers {
		workers[i] = resultfile.Worker{Host: g.Workers[i].Machine, Limits: &g.Workers[i].Limits}
	}
	return hardware.Probed(workers)
}

func (g *Group) machineStages(e Effort) (stages []stage) {
	steps := []step{memoryCopy, cacheCopy, diskWrite, diskRead, diskMixed}
	if e.onlyParts {
		steps = []step{memoryCopy, diskWrite, diskRead}
	}
	if len(g.cluster().Nodes) > 1 { // the rate of this step serves only to compare hosts
		steps = slices.Insert(steps, 0, compute)
	}
	for _, step := range steps {
		s := stage{string(step), e.first, func(ctx context.Context) error { return g.measureStep(ctx, e, step) }}
		if step.isOfDisks() {
			s.time = e.first + e.longest
		}
		stages = append(stages, s)
	}
	alone := stage{name: "each disk alone", measure: func(ctx context.Context) error {
		return g.measureDisksAlone(ctx, e)
	}}
	if disks := int(calc.Max(g.Workers, func(w Worker) float64 { return float64(len(w.Data.Paths)) })); disks > 1 &&
		e.eachDisk {
		alone.time = time.Duration(2*disks) * (e.first + e.longest/2)
	}
	return append(stages, alone)
}

func (g *Group) networkStages(e Effort) []stage {
	if len(g.Workers) == 1 {
		return nil
	}
	n := &network{Group: g, effort: e}
	round := e.flood.Total()
	stages := []stage{
		{"the idle network", netprobe.SendTime(e.packets), n.check}, {"all hosts at once", round, n.measureAllToAll},
	}
	if hosts := len(g.cluster().Nodes); hosts > 1 {
		rounds := min(len(fabric.Schedule(hosts)), e.leastRounds)
		stages = append(stages, stage{"pairs of hosts", time.Duration(rounds) * round, n.measurePaths})
		if !e.onlyParts {
			usual := time.Duration(max(evenRounds(hosts)/2, 1)) * round
			stages = append(stages, stage{"all hosts at one pace", usual, n.measureEven})
		}
	}
	if !e.onlyParts {
		stages = append(stages, stage{"QUIC and TLS", 4 * e.first, n.measureTransports})
	}
	last := &stages[len(stages)-1]
	measure := last.measure
	last.measure = func(ctx context.Context) error {
		if err := measure(ctx); err != nil {
			return err
		}
		return n.hangUp(ctx)
	}
	return stages
}

// WithoutDevice returns the first worker whose data directories were not seen to pass a device, or -1 if there is none.
// It moves only a few megabytes.
func (g *Group) WithoutDevice(ctx context.Context) (int, error) {
	for _, step := range []step{diskWrite, diskRead} {
		answers, err := ask(ctx, g, measureMethod, func(i int) measureRequest {
			share := g.Workers[i].Share
			share.Runs = call.Claim{}
			return measureRequest{Share: share, Step: step, Disk: allDisks}
		})
		if i := slices.IndexFunc(answers, func(m measurement) bool { return m.NoDevice }); i >= 0 || err != nil {
			return i, err
		}
	}
	return -1, nil
}

func (g *Group) measureStep(ctx context.Context, e Effort, step step) error {
	answers, measured, err := g.repeatStep(ctx, e, step, func(int) int { return allDisks })
	if err != nil {
		return err
	}
	for i, answer := range answers {
		w := &g.Workers[i]
		step.record(w, answer)
		w.Limits.Unsteady = append(w.Limits.Unsteady, measured.unsteady(i, string(step))...)
	}
	return nil
}

// repeatStep repeats a step on all workers, and returns their last answers.
func (g *Group) repeatStep(
	ctx context.Context, e Effort, step step, diskOf func(worker int) int,
) (answers []measurement, measured rounds, err error) {
	if !step.isOfDisks() {
		e.longest = 0
	}
	measured, err = e.repeat(func(duration time.Duration) (rates []float64, err error) {
		answers, err = ask(ctx, g, measureMethod, func(i int) measureRequest {
			return measureRequest{g.Workers[i].Share, step, duration, diskOf(i)}
		})
		for _, answer := range answers {
			rates = append(rates, answer.Rate)
		}
		return rates, err
	})
	return answers, measured, err
}

// measureDisksAlone measures the first disk of every worker, then the second, and so on, if the effort is for that.
// A disk that is faster alone shares a controller or a bus with the others. Whatever the effort, a disk that lags
// behind its peers is then measured while all others are idle, so that it is not blamed for a moment's bad luck.
func (g *Group) measureDisksAlone(ctx context.Context, e Effort) error {
	disks := int(calc.Max(g.Workers, func(w Worker) float64 { return float64(len(w.Limits.Disks)) }))
	short := e
	short.longest /= 2
	for disk := 0; disk < disks && disks > 1 && e.eachDisk; disk++ {
		if err := g.measureOneDiskEach(ctx, short, func(int) int { return disk }); err != nil {
			return err
		}
	}
	tested := map[[2]int]bool{} // by a host's first worker and a disk
	for range maxDiskTests {
		chosen := slices.Repeat([]int{noDisk}, len(g.Workers))
		for _, s := range g.cluster().Standings(nil) {
			first := s.Node.Workers[0]
			if s.Lags() && chosen[first] == noDisk && !tested[[2]int{first, s.Index}] {
				tested[[2]int{first, s.Index}] = true
				for _, worker := range s.Node.Workers {
					chosen[worker] = s.Index
				}
			}
		}
		if slices.Min(chosen) == noDisk {
			break
		}
		if err := g.measureOneDiskEach(ctx, e, func(worker int) int { return chosen[worker] }); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) measureOneDiskEach(ctx context.Context, e Effort, diskOf func(worker int) int) error {
	written, _, err := g.repeatStep(ctx, e, diskWrite, diskOf)
	if err != nil {
		return err
	}
	read, _, err := g.repeatStep(ctx, e, diskRead, diskOf)
	if err != nil {
		return err
	}
	for i, w := range g.Workers {
		if disk := diskOf(i); disk < len(w.Limits.Disks) {
			d := &w.Limits.Disks[disk]
			d.WriteAlone = max(d.WriteAlone, written[i].Rate)
			d.ReadAlone = max(d.ReadAlone, read[i].Rate)
		}
	}
	return nil
}
