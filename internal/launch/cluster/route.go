package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
)

// findAddresses finds the address on which each agent's worker serves its peers.
func (c *Cluster) findAddresses(ctx context.Context) {
	for _, a := range c.Agents {
		a.address = call.Loopback
		if len(a.OnNetworks) > 0 {
			a.address = a.OnNetworks[0]
		}
	}
	first := c.Agents[0]
	if c.IsLocal() || len(first.OnNetworks) > 0 || first.failure != nil {
		return
	}
	request := call.ReachRequest{Token: c.Token, Timeout: c.WorkerTimeout}
	if request.Candidates, first.failure = call.Beacon.Call(ctx, first, c.Token); first.failure != nil {
		return
	}
	offers := make([][]call.Route, len(c.Agents))
	forEach(c.Agents, func(i int, a *Agent) (err error) {
		if offers[i], err = call.Reach.Call(ctx, a, request); call.IsReported(err) && c.LeavesOut {
			offers[i], err = likeliestRoute(ctx, a, c.Token)
		} else if call.IsReported(err) {
			return fmt.Errorf("cannot connect to %s (%w); open TCP and UDP between the hosts, or name a --network",
				first.Host.Name, err)
		}
		return err
	})
	if c.Failures() != nil && !c.LeavesOut {
		return
	}
	for i, chosen := range chooseRoutes(offers) {
		c.Agents[i].address = chosen.From
	}
	first.Fail(call.Beacon.Do(ctx, first, ""))
}

// likeliestRoute is for a host that cannot reach the first one. Either of them may be at fault, which only a probe of
// all hosts can tell, and that needs an address for each.
func likeliestRoute(ctx context.Context, a *Agent, token auth.Token) ([]call.Route, error) {
	own, err := call.Beacon.Call(ctx, a, token)
	if err != nil {
		return nil, err
	}
	return []call.Route{{From: own[0].Addr()}}, call.Beacon.Do(ctx, a, "")
}

// chooseRoutes picks one of each agent's routes. All take the same network if there is one that all can use. An agent
// that has not reached the first host has no say in that.
func chooseRoutes(offers [][]call.Route) []call.Route {
	chosen := make([]call.Route, len(offers))
	for i, routes := range offers {
		if len(routes) > 0 {
			chosen[i] = routes[0]
		}
	}
	for _, preferred := range offers[0] {
		alike := slices.Clone(chosen)
		for agent, routes := range offers {
			if i := slices.IndexFunc(routes, func(r call.Route) bool { return r.To == preferred.To }); i >= 0 {
				alike[agent] = routes[i]
			}
		}
		if !slices.ContainsFunc(alike, func(r call.Route) bool { return r.To.IsValid() && r.To != preferred.To }) {
			return alike
		}
	}
	return chosen
}
