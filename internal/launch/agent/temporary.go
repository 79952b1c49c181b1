// Package agent looks after one worker on its host.
package agent

import "github.com/dsort/dsort/internal/launch"

type Extension = launch.Extension

var (
	ServeIfAgent = launch.ServeIfAgent
	Supervised   = launch.Supervised
	IsSupervised = launch.IsSupervised
)
