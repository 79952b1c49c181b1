package benchmark

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/protocol"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// muster starts the agents and makes every check of their hosts. A host that fails one is left out
// of the rest, and the error lists all such hosts. roomFor, unless nil, says what a host must hold.
func (c *crew) muster(ctx context.Context, open agent.Open, roomFor func(*member) agent.Check) error {
	open.Token, open.Network = string(c.token), c.Network
	open.Dirs, open.Tmp = agent.Paths[agent.Path](c.Dirs), agent.Paths[agent.Path](c.Tmp)
	c.open = open
	c.survey(func(m *member) (err error) {
		if m.client, err = c.startAgent(ctx, m); err != nil {
			return err
		}
		answer, err := m.call(ctx, agent.Request{Open: &open})
		m.offer = answer.Host
		return err
	})
	c.survey(func(m *member) error {
		answer, err := m.call(ctx, agent.Request{Claim: true})
		m.dirs, m.output, m.inMemory = agent.Paths[string](answer.Dirs), string(answer.Output), answer.InMemory
		if err != nil || roomFor == nil {
			return err
		}
		if _, err = m.call(ctx, agent.Request{Check: new(roomFor(m))}); err != nil && !isLost(err) {
			return fmt.Errorf("%w, or lower --size", err)
		}
		return err
	})
	if open.Shared {
		c.checkSharedOutput(ctx)
	}
	if c.isLocal() {
		return cmp.Or(c.failures(), c.routeLocally())
	}
	return cmp.Or(c.route(ctx), c.failures())
}

// sharedOutput is in an agent's scratch, so that it goes even if this process is killed.
func (c *crew) sharedOutput() string { return c.members[0].output }

func (c *crew) checkSharedOutput(ctx context.Context) {
	first := c.members[0]
	if first.failure != nil {
		return
	}
	const advice = "--input on shared storage needs the first --dir there too, and local disks in --tmp; or use --local-input"
	scratch := filepath.Dir(c.sharedOutput())
	c.survey(func(m *member) error {
		_, err := m.call(ctx, agent.Request{Check: &agent.Check{Visible: []agent.Path{agent.Path(scratch)}}})
		if err != nil && !isLost(err) {
			return fmt.Errorf("its %s is not the one of %s; %s", first.dirs[0], first.host.Name, advice)
		}
		return err
	})
	if _, err := os.Stat(scratch); err != nil && first.failure == nil {
		first.failure = fmt.Errorf("its %s is not the one of the launching host; %s", first.dirs[0], advice)
	}
}

// listenAddress keeps a run on this host off the network.
func (c *crew) listenAddress() string {
	if c.isLocal() {
		return netip.AddrPortFrom(loopback, 0).String()
	}
	return ":0"
}

func (c *crew) routeLocally() (err error) {
	route := agent.Route{Master: loopback, From: loopback, Shuffle: loopback}
	if c.Network != "" {
		route.Shuffle, err = protocol.AddressOn(c.Network)
	}
	for _, m := range c.members {
		m.route = route
	}
	return err
}

// route finds the address by which each member's worker reaches the master.
func (c *crew) route(ctx context.Context) error {
	beacon, err := agent.NewBeacon(c.token, netip.Addr{})
	if err != nil {
		return err
	}
	var mu sync.Mutex
	routes := map[*member][]agent.Route{}
	c.survey(func(m *member) error {
		answer, err := m.call(ctx, agent.Request{Reach: &agent.Reach{Candidates: beacon.Candidates, Patience: c.WorkerTimeout}})
		mu.Lock()
		defer mu.Unlock()
		routes[m] = answer.Routes
		return err
	})
	if c.failures() == nil {
		offers := make([][]agent.Route, len(c.members))
		for i, m := range c.members {
			offers[i] = routes[m]
		}
		for i, route := range chooseRoutes(offers) {
			c.members[i].route = route
		}
	}
	return beacon.Close()
}

// chooseRoutes picks one of each member's routes. Workers serve on the address from which they
// reach the master, so all take the same network if there is one that all can use.
func chooseRoutes(offers [][]agent.Route) []agent.Route {
	for _, preferred := range offers[0] {
		var chosen []agent.Route
		for _, routes := range offers {
			if i := slices.IndexFunc(routes, func(r agent.Route) bool { return r.Master == preferred.Master }); i >= 0 {
				chosen = append(chosen, routes[i])
			}
		}
		if len(chosen) == len(offers) {
			return chosen
		}
	}
	chosen := make([]agent.Route, len(offers))
	for i, routes := range offers {
		chosen[i] = routes[0]
	}
	return chosen
}
