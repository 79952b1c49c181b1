package benchmark

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/probe"
	"github.com/dsort/dsort/internal/report"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

const (
	// How long each of the seven measures takes, in a benchmark and in a probe of its own.
	briefStep = 200 * time.Millisecond
	fullStep  = 500 * time.Millisecond
	// A link that brings in less than enoughBytes in a step is measured for slowLinkStep instead:
	// what was under way as the step began and ended would weigh too much.
	enoughBytes  = 4 << 20
	slowLinkStep = 1200 * time.Millisecond
	// sparePatience is how long peers have to answer on a transport that no trial needs.
	sparePatience = 2 * time.Second
)

// Probe measures the limits of a site's workers. The trial is filled as far as it got.
func Probe(ctx context.Context, site Site, observer job.Observer) (resultfile.Trial, error) {
	trial := resultfile.Trial{Settings: resultfile.Settings{Job: resultfile.ProbeJob}, Started: time.Now().UTC().Format(time.RFC3339)}
	err := site.Check()
	if err == nil {
		err = explain(ctx, probeSite(ctx, site.withDefaults(), observer, &trial))
	}
	if err != nil {
		trial.Fail(err)
	}
	return trial, err
}

func probeSite(ctx context.Context, site Site, observer job.Observer, trial *resultfile.Trial) (err error) {
	c, err := newCrew(ctx, &site, observer)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, c.close(ctx)) }()
	trial.Settings.Workers = len(c.members)
	if err := c.muster(ctx, agent.Open{}, nil); err != nil {
		return err
	}
	t := c.team(len(c.members))
	err = t.probe(ctx, fullStep, nil)
	trial.Workers = t.workers()
	return err
}

// probe measures all seats at once, a step at a time. A transport that does not work is an error
// if it is the only one that is needed, or if neither works, and otherwise a warning.
func (t *team) probe(ctx context.Context, duration time.Duration, needed []netshuffle.Transport) error {
	t.crew.observer.Note("probe: the limits of " + english.Plural(len(t.seats), "worker", ""))
	for _, s := range t.seats {
		s.limits = &resultfile.Limits{}
	}
	if err := t.probeMachines(ctx, duration); err != nil {
		return err
	}
	broken := 0
	for _, transport := range Transports {
		err := t.probeTransport(ctx, transport, duration, slices.Contains(needed, transport))
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s does not work between the workers: %w", strings.ToUpper(string(transport)), err)
		if broken++; broken == len(Transports) || slices.Equal(needed, []netshuffle.Transport{transport}) ||
			ctx.Err() != nil || t.crew.failures() != nil {
			return err
		}
		t.crew.observer.Note("warning: " + err.Error())
	}
	if warning := slowQUIC(t.workers()); warning != "" && (needed == nil || slices.Contains(needed, netshuffle.QUIC)) {
		t.crew.observer.Note(warning)
	}
	return t.tell(ctx, agent.Request{Clear: &agent.Clear{}})
}

func (t *team) probeMachines(ctx context.Context, duration time.Duration) error {
	for _, step := range []struct {
		name probe.Step
		rate func(*resultfile.Limits) *float64
	}{
		{probe.MemoryCopy, func(l *resultfile.Limits) *float64 { return &l.Memory }},
		{probe.CacheCopy, func(l *resultfile.Limits) *float64 { return &l.CacheCopy }},
		{probe.DiskWrite, func(l *resultfile.Limits) *float64 { return &l.DiskWrite }},
		{probe.DiskRead, func(l *resultfile.Limits) *float64 { return &l.DiskRead }},
		{probe.DiskMixed, func(l *resultfile.Limits) *float64 { return &l.DiskMixed }},
	} {
		answers, err := t.ask(ctx, func(s *seat) agent.Request {
			return agent.Request{Probe: &agent.Probe{
				Step: step.name, Duration: duration, Budget: s.budget, Neighbours: s.onHost.Of, IP: s.route.Shuffle,
			}}
		})
		if err != nil {
			return err
		}
		for i, s := range t.seats {
			*step.rate(s.limits), s.machine = answers[i].Rate, answers[i].Machine
		}
	}
	return nil
}

func (t *team) probeTransport(ctx context.Context, transport netshuffle.Transport, duration time.Duration, needed bool) error {
	if len(t.seats) == 1 {
		return nil
	}
	patience := t.crew.WorkerTimeout
	if !needed {
		patience = min(patience, sparePatience)
	}
	if err := t.connect(ctx, transport, patience); err != nil {
		return err
	}
	measure := func(duration time.Duration) ([]agent.Answer, error) {
		return t.ask(ctx, func(*seat) agent.Request { return agent.Request{Measure: duration} })
	}
	if err := t.tell(ctx, agent.Request{Flood: true}); err != nil {
		return err
	}
	// The first measure, while the windows grow, only tells a slow link.
	answers, err := measure(duration / 2)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(answers, func(a agent.Answer) bool { return a.Rate*duration.Seconds() < enoughBytes }) {
		duration = slowLinkStep
	}
	if answers, err = measure(duration); err != nil {
		return err
	}
	for i, s := range t.seats {
		if transport == netshuffle.QUIC {
			s.limits.QUIC = answers[i].Rate
		} else {
			s.limits.TCP = answers[i].Rate
		}
	}
	return nil
}

// connect opens a link at every seat, and has each try its peers.
func (t *team) connect(ctx context.Context, transport netshuffle.Transport, patience time.Duration) error {
	answers, err := t.ask(ctx, func(s *seat) agent.Request {
		return agent.Request{Listen: &agent.Listen{Transport: transport, IP: s.route.Shuffle, Budget: s.budget, Workers: len(t.seats)}}
	})
	if err != nil {
		return err
	}
	addresses := make([]netip.AddrPort, len(answers))
	for i, answer := range answers {
		addresses[i] = answer.Address
	}
	_, err = t.ask(ctx, func(s *seat) agent.Request {
		return agent.Request{Greet: &agent.Greet{Peers: probe.Peers(addresses, s.inJob.Index), Patience: patience}}
	})
	return err
}

// slowQUIC returns a warning if QUIC reaches under half of TCP's rate on a real link.
func slowQUIC(workers []resultfile.Worker) string {
	limits := report.ClusterLimits(workers)
	if report.OnLoopback(workers) || limits.QUIC == 0 || limits.QUIC >= limits.TCP/2 {
		return ""
	}
	return fmt.Sprintf("warning: QUIC carries %s MB/s between these workers, and TCP %s MB/s; on a trusted network, use --transport tcp",
		doc.MB(limits.QUIC), doc.MB(limits.TCP))
}
