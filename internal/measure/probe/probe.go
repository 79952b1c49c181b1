// Package probe measures the limits of the workers' hardware.
//
// A [Group] runs in the launching process, and calls an [Agent] on each worker's host. All workers take each step at
// once, so the sum of their rates is the limit even where they share a disk or a link.
package probe

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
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
	// Host is equal for the workers of one host.
	Host int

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

	Token auth.Token
	// Needed has the transports that trials will use. Peers get Timeout to answer on one of those.
	Needed  []netshuffle.Transport
	Timeout time.Duration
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

// Measure fills in the workers' limits.
func (g *Group) Measure(ctx context.Context, e Effort) error {
	if err := g.measureMachines(ctx, e); err != nil {
		return err
	}
	if err := g.measureLinks(ctx, e); err != nil || g.StorePrefix == "" {
		return err
	}
	return g.measureStore(ctx, e)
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

func (g *Group) measureMachines(ctx context.Context, e Effort) error {
	disks := 0
	for _, step := range steps {
		answers, measured, err := g.repeatStep(ctx, e, step, allDisks)
		if err != nil {
			return err
		}
		for i, answer := range answers {
			g.Workers[i].Machine = answer.Machine
			limits := &g.Workers[i].Limits
			step.record(limits, answer)
			limits.Unsteady = append(limits.Unsteady, measured.unsteady(i, string(step))...)
			disks = max(disks, len(limits.Disks))
		}
	}
	if e.eachDisk && disks > 1 {
		return g.measureEachDisk(ctx, e, disks)
	}
	return nil
}

// repeatStep repeats a step on all workers, and returns their last answers.
func (g *Group) repeatStep(
	ctx context.Context, e Effort, step step, disk int,
) (answers []measurement, measured rounds, err error) {
	if step == memoryCopy || step == cacheCopy {
		e.longest = 0
	}
	measured, err = e.repeat(func(duration time.Duration) (rates []float64, err error) {
		answers, err = ask(ctx, g, measureMethod, func(i int) measureRequest {
			return measureRequest{g.Workers[i].Share, step, duration, disk}
		})
		for _, answer := range answers {
			rates = append(rates, answer.Rate)
		}
		return rates, err
	})
	return answers, measured, err
}

// measureEachDisk measures the first disk of every worker, then the second, and so on. A disk that is faster
// alone shares a controller or a bus with the others.
func (g *Group) measureEachDisk(ctx context.Context, e Effort, disks int) error {
	e.longest /= 2
	for disk := range disks {
		written, _, err := g.repeatStep(ctx, e, diskWrite, disk)
		if err != nil {
			return err
		}
		read, _, err := g.repeatStep(ctx, e, diskRead, disk)
		if err != nil {
			return err
		}
		for i, w := range g.Workers {
			if disk < len(w.Limits.Disks) {
				w.Limits.Disks[disk].WriteAlone = written[i].Rate
				w.Limits.Disks[disk].ReadAlone = read[i].Rate
			}
		}
	}
	return nil
}

// measureLinks measures every transport. One that does not work is an error if it is the only one that is needed, or
// if no transport works. Otherwise it draws a warning.
func (g *Group) measureLinks(ctx context.Context, e Effort) error {
	if len(g.Workers) == 1 {
		return nil
	}
	transports := netshuffle.AllTransports()
	g.Broken = map[netshuffle.Transport]error{}
	for _, transport := range transports {
		err := g.measureTransport(ctx, e, transport)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s does not work between the workers: %w", strings.ToUpper(string(transport)), err)
		g.Broken[transport] = err
		isOnlyNeeded := slices.Equal(g.Needed, []netshuffle.Transport{transport})
		if len(g.Broken) == len(transports) || isOnlyNeeded || ctx.Err() != nil || g.LostAgent() {
			return err
		}
		g.Note("warning: " + err.Error())
	}
	// Otherwise the last transport's traffic would go on, and take the link from whatever comes next.
	_, err := ask(ctx, g, hangUpMethod, func(int) call.None { return call.None{} })
	return err
}

func (g *Group) measureTransport(ctx context.Context, e Effort, transport netshuffle.Transport) error {
	// spareTimeout is how long peers have to answer on a transport that no trial needs.
	const spareTimeout = 2 * time.Second
	timeout := g.Timeout
	if !slices.Contains(g.Needed, transport) {
		timeout = min(timeout, spareTimeout)
	}
	addresses, err := ask(ctx, g, listenMethod, func(i int) listenRequest {
		return listenRequest{g.Workers[i].Share, transport, g.Token, len(g.Workers)}
	})
	if err != nil {
		return err
	}
	var latest []reception
	// flood has each worker fetch from its peers, and measures what it receives.
	flood := func(peersOf func(worker int) []int) (rounds, error) {
		_, err := ask(ctx, g, greetMethod, func(i int) greetRequest {
			request := greetRequest{Timeout: timeout}
			for _, peer := range peersOf(i) {
				request.Peers = append(request.Peers, addresses[peer])
			}
			return request
		})
		if err != nil {
			return nil, err
		}
		return e.repeatAndConfirm(func(duration time.Duration) (rates []float64, err error) {
			latest, err = ask(ctx, g, receiveMethod, func(int) time.Duration { return duration })
			for _, received := range latest {
				rates = append(rates, received.Rate)
			}
			return rates, err
		})
	}

	// TCP between hosts shows the link's own rate. The other transports, and loopback, show what the cores can do.
	places := placesOf(g.Workers)
	isLink := transport == netshuffle.TCP && places.hosts() > 1
	if !isLink {
		e.longest = e.first
	}
	measured, err := flood(places.peersOf)
	if err != nil {
		return err
	}
	for i, rate := range measured.last() {
		limits := &g.Workers[i].Limits
		*limits.Transport(string(transport)) = rate
		if isLink {
			limits.LinkCPUBound = isCPUBound(*limits, latest[i].CPULoad) // TCP is the last to be measured
			limits.Unsteady = append(limits.Unsteady, measured.unsteady(i, "link")...)
		}
	}
	if !isLink {
		return nil
	}

	// Pairs of hosts come next. In each round, every host fetches from one other and serves one other.
	e.longest = 2 * e.first
	for _, shift := range places.shifts(e.pairRounds) {
		measured, err := flood(func(worker int) []int { return []int{places.shifted(worker, shift)} })
		if err != nil {
			return err
		}
		for i, rate := range measured.last() {
			from := g.Workers[places.shifted(i, shift)].IPs[0]
			limits := &g.Workers[i].Limits
			limits.Paths = append(limits.Paths, resultfile.PathLimit{From: from.String(), Rate: rate})
		}
	}
	return nil
}
