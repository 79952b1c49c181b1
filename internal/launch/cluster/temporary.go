// Package cluster runs jobs on the agents that it starts.
package cluster

import "github.com/dsort/dsort/internal/launch"

type (
	Cluster = launch.Cluster
	Site    = launch.Site
	Agent   = launch.Agent
	Worker  = launch.Worker
)

var (
	Flags   = launch.Flags
	Explain = launch.Explain
)
