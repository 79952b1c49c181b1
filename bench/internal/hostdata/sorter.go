package hostdata

import (
	"context"

	"github.com/dsort/dsort/bench/internal/sorter"
	"github.com/dsort/dsort/internal/launch/call"
)

// The methods for another sorter's trial, in their order. Package sorter says what each does.
const (
	Stage        call.Method[sorter.StageRequest, []string]         = "stage for a sorter"
	Stamps       call.Method[sorter.StampRequest, []sorter.Stamp]   = "stamp a sorter's input"
	FindGauges   call.Method[sorter.DescribeRequest, sorter.Gauges] = "find gauges"
	ReadCounters call.Method[sorter.Gauges, sorter.Reading]         = "read counters"
	Settle       call.Method[sorter.SettleRequest, string]          = "await a sorter's processes"
	Finish       call.Method[sorter.FinishRequest, int64]           = "finish a sorter's output"
	Unstage      call.Method[[]string, call.None]                   = "unstage"
)

func sorterHandlers(a *sorter.Agent) []call.Handler {
	return []call.Handler{
		Stage.Handler(a.Stage),
		Stamps.Handler(a.Stamps),
		FindGauges.Handler(sorter.Describe),
		ReadCounters.Handler(a.Read),
		Settle.Handler(sorter.Settle),
		Finish.Handler(a.Finish),
		Unstage.Handler(func(_ context.Context, links []string) (call.None, error) {
			return call.None{}, a.Unstage(links)
		}),
	}
}
