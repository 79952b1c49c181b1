package benchmark

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// team is the part of a crew that runs jobs of one number of workers.
type team struct {
	crew  *crew
	seats []*seat
}

// seat is a member's place in a team.
type seat struct {
	*member
	inJob, onHost agent.Share
	budget        mem.Budget
	// These are known once the team has been probed.
	limits  *resultfile.Limits
	machine resultfile.Host
}

// team seats the first members in the order that the master will give their workers, so that the
// job's input is the records in the order of their numbers.
func (c *crew) team(workers int) *team {
	members := slices.SortedStableFunc(slices.Values(c.members[:workers]), func(a, b *member) int {
		return cmp.Or(a.route.From.Compare(b.route.From), strings.Compare(a.output, b.output))
	})
	t, seated := &team{crew: c}, map[int]int{}
	for i, m := range members {
		here := neighbours(workers, len(c.hosts), m.hostIndex)
		t.seats = append(t.seats, &seat{
			member: m, budget: c.budgetOf(m, here),
			inJob: agent.Share{Index: i, Of: workers}, onHost: agent.Share{Index: seated[m.hostIndex], Of: here},
		})
		seated[m.hostIndex]++
	}
	return t
}

// each does something for every seat at once, and gives up at the first failure.
func (t *team) each(ctx context.Context, do func(context.Context, *seat) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range t.seats {
		group.Go(func() error {
			if err := do(ctx, s); err != nil {
				return errors.New(doc.Printable(t.crew.from(err.Error(), s.host.Name)))
			}
			return nil
		})
	}
	return group.Wait()
}

// ask sends every seat a request at once, and returns their answers by seat.
func (t *team) ask(ctx context.Context, request func(*seat) agent.Request) ([]agent.Answer, error) {
	answers := make([]agent.Answer, len(t.seats))
	return answers, t.each(ctx, func(ctx context.Context, s *seat) (err error) {
		answers[s.inJob.Index], err = s.call(ctx, request(s))
		return err
	})
}

// tell sends every seat the same request.
func (t *team) tell(ctx context.Context, request agent.Request) error {
	_, err := t.ask(ctx, func(*seat) agent.Request { return request })
	return err
}

// name is how reports know a seat's worker: by the user's words, not by the scratch that it used.
func (s *seat) name() string { return s.host.Name + ":" + s.dirs[0] }

// introduce gives a trial's workers their seats' names and limits.
func (t *team) introduce(workers []resultfile.Worker) {
	free := slices.Clone(t.seats)
	for i := range workers {
		w := &workers[i]
		// On shared storage a worker is known by its address alone, and those of a host are alike.
		address, _ := netip.ParseAddrPort(w.Name)
		j := slices.IndexFunc(free, func(s *seat) bool {
			return strings.HasSuffix(strings.TrimSuffix(w.Name, "]"), s.output) || address.Addr() == s.route.Shuffle
		})
		if j >= 0 {
			w.Name, w.Limits = free[j].name(), free[j].limits
			free = slices.Delete(free, j, j+1)
		}
	}
}

// workers describes a team that has been probed, and has run no job.
func (t *team) workers() []resultfile.Worker {
	workers := make([]resultfile.Worker, len(t.seats))
	for i, s := range t.seats {
		workers[i] = resultfile.Worker{Name: s.name(), Memory: s.budget.Memory, Threads: s.budget.UsableThreads(), Host: s.machine, Limits: s.limits}
	}
	return workers
}
