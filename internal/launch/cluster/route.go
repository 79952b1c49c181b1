package cluster

import (
	"context"
	"fmt"
	"slices"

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
		if offers[i], err = call.Reach.Call(ctx, a, request); call.IsReported(err) {
			return fmt.Errorf("cannot connect to %s (%w); open TCP and UDP between the hosts, or name a --network",
				first.Host.Name, err)
		}
		return err
	})
	if c.Failures() != nil {
		return
	}
	for i, chosen := range chooseRoutes(offers) {
		c.Agents[i].address = chosen.From
	}
	first.failure = call.Beacon.Do(ctx, first, "")
}

// chooseRoutes picks one of each agent's routes. All take the same network if there is one that all can use.
func chooseRoutes(offers [][]call.Route) []call.Route {
	for _, preferred := range offers[0] {
		var chosen []call.Route
		for _, routes := range offers {
			if i := slices.IndexFunc(routes, func(r call.Route) bool { return r.To == preferred.To }); i >= 0 {
				chosen = append(chosen, routes[i])
			}
		}
		if len(chosen) == len(offers) {
			return chosen
		}
	}
	chosen := make([]call.Route, len(offers))
	for i, routes := range offers {
		chosen[i] = routes[0]
	}
	return chosen
}
