package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/report/doc"
)

const (
	// maxNotes keeps a large cluster's warnings from flooding the terminal.
	maxNotes = 200
	// sweepPatience bounds the attempt to remove what a killed agent left.
	sweepPatience = 10 * time.Second
)

// crew is the agents of a run: as many as its largest job has workers, dealt to the hosts in turn.
type crew struct {
	Site
	observer job.Observer
	token    auth.Token
	open     agent.Open
	hosts    []*launch.Host
	members  []*member

	generated atomic.Int64 // bytes of the input that is being made
	notesMu   sync.Mutex
	notes     map[string]bool
}

// member is one agent, and what it has told of its host.
type member struct {
	host      *launch.Host
	hostIndex int
	client    *agent.Client
	// failure is why the member is of no more use.
	failure error

	offer    mem.Budget // for all the host's workers together
	inMemory bool       // its input is on a file system such as tmpfs
	dirs     []string   // absolute
	output   string
	route    agent.Route
}

// newCrew finds the hosts, and settles the site's worker counts. It starts nothing.
func newCrew(ctx context.Context, site *Site, observer job.Observer) (c *crew, err error) {
	c = &crew{observer: observer, token: auth.NewToken(), notes: map[string]bool{}}
	switch {
	case site.Slurm:
		c.hosts, err = launch.Slurm(ctx)
	case len(site.Hosts) > 0:
		c.hosts, err = launch.SSH(ctx, site.Hosts)
	default:
		c.hosts, err = launch.Local(1)
	}
	if err != nil {
		return nil, err
	}
	site.Workers = site.workerCounts(len(c.hosts))
	if err := site.checkWorkers(len(c.hosts)); err != nil {
		return nil, err
	}
	c.Site = *site
	for i, host := range launch.Spread(c.hosts, slices.Max(c.Workers)) {
		c.members = append(c.members, &member{host: host, hostIndex: i % len(c.hosts)})
	}
	return c, nil
}

// budgetOf returns what a worker may use, if so many share its host.
func (c *crew) budgetOf(m *member, neighbours int) mem.Budget {
	memory := min(m.offer.Memory, cmp.Or(m.host.Memory/2, m.offer.Memory))
	return mem.Budget{
		Memory:  cmp.Or(c.Memory, max(memory/int64(neighbours), mem.MinBudget)),
		Threads: cmp.Or(c.Threads, min(m.offer.Threads, cmp.Or(m.host.Cores, m.offer.Threads))),
	}
}

// note shows each thing that a host says once, however many workers and trials repeat it.
func (c *crew) note(m *member, text string) {
	c.notesMu.Lock()
	defer c.notesMu.Unlock()
	if text = doc.Printable(c.from(text, m.host.Name)); !c.notes[text] && len(c.notes) < maxNotes {
		c.notes[text] = true
		c.observer.Note(text)
	}
}

// from puts the hosts' names before their words, unless all is on this host.
func (c *crew) from(text string, hosts ...string) string {
	if c.isLocal() {
		return text
	}
	return strings.Join(hosts, ", ") + ": " + text
}

func (c *crew) startAgent(ctx context.Context, m *member) (*agent.Client, error) {
	return agent.Start(ctx, m.host, max(c.JoinTimeout, c.WorkerTimeout), agent.Events{
		Note:      func(text string) { c.note(m, text) },
		Generated: func(bytes int64) { c.observer.Progress(c.generated.Add(bytes)) },
	})
}

// call notes the loss of the member's agent.
func (m *member) call(ctx context.Context, request agent.Request) (agent.Answer, error) {
	answer, err := m.client.Call(ctx, request)
	if isLost(err) {
		m.failure = err
	}
	return answer, err
}

func isLost(err error) bool {
	_, lost := errors.AsType[*agent.LostError](err)
	return lost
}

// survey has every member that has not failed yet do something, all at once, and notes who fails.
func (c *crew) survey(do func(*member) error) {
	var all sync.WaitGroup
	for _, m := range c.members {
		if m.failure == nil {
			all.Go(func() { m.failure = do(m) })
		}
	}
	all.Wait()
}

// failures returns the members' failures, a line for each, with all the hosts that share it.
func (c *crew) failures() error {
	var texts []string
	hosts := map[string][]string{}
	for _, m := range c.members {
		if m.failure == nil {
			continue
		}
		text := m.failure.Error()
		if hosts[text] == nil {
			texts = append(texts, text)
		}
		if !slices.Contains(hosts[text], m.host.Name) {
			hosts[text] = append(hosts[text], m.host.Name)
		}
	}
	var lines []error
	for _, text := range texts {
		lines = append(lines, errors.New(doc.Printable(c.from(text, hosts[text]...))))
	}
	return errors.Join(lines...)
}

// close has every agent clean up, and returns what could not be removed.
func (c *crew) close(ctx context.Context) error {
	var all sync.WaitGroup
	for _, m := range c.members {
		if m.failure = nil; m.client == nil {
			continue
		}
		all.Go(func() {
			// An agent may have been killed without its loss having been noticed yet.
			err := m.client.Close(ctx)
			if err != nil {
				c.sweepUp(ctx, m)
			}
			// A loss that mattered has failed a call.
			if !isLost(err) {
				m.failure = err
			}
		})
	}
	all.Wait()
	return c.failures()
}

// sweepUp starts an agent in place of a lost one, since its claim removes what the dead leave. If
// the host is gone, the next run there does that.
func (c *crew) sweepUp(ctx context.Context, m *member) {
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	if client, err := c.startAgent(ctx, m); err == nil {
		_, _ = client.Call(ctx, agent.Request{Open: &c.open})
		_, _ = client.Call(ctx, agent.Request{Claim: true})
		_ = client.Close(ctx)
	}
}

// explain prefers an interruption to the failures that follow from it.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	return err
}
