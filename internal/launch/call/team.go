package call

import "context"

// Team is the agents of a started cluster, for work that needs no master. The agents are numbered from 0.
type Team interface {
	// Names has the name that the user has given to each agent's host, which is empty for this host.
	Names() []string
	// EachAgent calls do for all agents at once. It gives up at the first failure, and names the host in its error.
	EachAgent(ctx context.Context, do func(ctx context.Context, index int, agent Caller) error) error
}
