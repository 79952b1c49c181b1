// Package launch forwards to the packages below it.
package launch

import (
	"github.com/dsort/dsort/internal/launch/agent"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/launch/launcher"
)

type (
	Method[Request, Answer any] = call.Method[Request, Answer]
	None                        = call.None
	Handler                     = call.Handler
	Claim                       = call.Claim
	Claims                      = call.Claims
	Share                       = call.Share
	Paths                       = call.Paths
	Cluster                     = cluster.Cluster
	Site                        = cluster.Site
	Agent                       = cluster.Agent
	Worker                      = cluster.Worker
	Extension                   = agent.Extension
	Host                        = launcher.Machine
)

const (
	StatMethod  = call.Stat
	DefaultPods = kube.DefaultPods
)

var (
	IsReported   = call.IsReported
	IsPattern    = call.IsPattern
	Flags        = cluster.Flags
	Explain      = cluster.Explain
	ServeIfAgent = agent.ServeIfAgent
	Supervised   = agent.Supervised
	IsSupervised = agent.IsSupervised
	ParseHosts   = hostlist.Parse
	PlainHost    = hostlist.PlainHost
)
