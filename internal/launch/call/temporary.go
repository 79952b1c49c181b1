// Package call carries calls from a cluster to its agents.
package call

import "github.com/dsort/dsort/internal/launch"

type (
	Method[Request, Answer any] = launch.Method[Request, Answer]
	None                        = launch.None
	Handler                     = launch.Handler
	Caller                      = launch.Caller
	Claim                       = launch.Claim
	Claims                      = launch.Claims
	Share                       = launch.Share
	Paths                       = launch.Paths
)

const Stat = launch.StatMethod

var (
	IsReported = launch.IsReported
	IsPattern  = launch.IsPattern
)
