package sorter

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/process"
)

// The methods that an Agent answers, in the order of a trial.
const (
	// Stage answers with the links that this agent has made, and so looks after.
	Stage    call.Method[StageRequest, []string]  = "stage for a sorter"
	Stamps   call.Method[StampRequest, []Stamp]   = "stamp a sorter's input"
	Describe call.Method[DescribeRequest, Gauges] = "describe for a sorter"
	Read     call.Method[Gauges, Reading]         = "read counters"
	Settle   call.Method[SettleRequest, string]   = "await a sorter's processes"
	// Finish answers with the bytes of the output.
	Finish  call.Method[FinishRequest, int64] = "finish a sorter's output"
	Unstage call.Method[[]string, call.None]  = "unstage"
)

// Agent is a host's part in a sorter's trial. It takes one call at a time.
type Agent struct {
	// Disks notices a disk that stalls.
	Disks *disk.Disks

	counters counters

	// remover removes the links if this process ends during the trial.
	remover *process.Watchdog
}

// Handlers returns what answers the methods.
func (a *Agent) Handlers() []call.Handler {
	return []call.Handler{
		Stage.Handler(a.stage),
		Stamps.Handler(a.stamps),
		Describe.Handler(describe),
		Read.Handler(a.counters.read),
		Settle.Handler(settle),
		Finish.Handler(a.finish),
		Unstage.Handler(a.unstage),
	}
}

// SettleRequest asks for the end of the processes that a sorter has started on a host.
type SettleRequest struct {
	// Mark is an entry of the command's environment. On another host, nothing else tells a process of this trial from
	// a server that was there before.
	Mark string
}

// settle answers with what was left behind, if anything was. An error would cut short the other hosts' calls.
func settle(ctx context.Context, r SettleRequest) (string, error) {
	find := func() []processID { return withVariable(r.Mark) }
	if left := awaitEnd(ctx, find); len(left) > 0 {
		return errors.Join(leftBehind(left), end(find)).Error(), nil
	}
	return "", nil
}

func (a *Agent) unstage(_ context.Context, links []string) (_ call.None, err error) {
	a.remover.Dismiss()
	a.remover = nil
	for _, link := range links {
		if removeErr := os.Remove(link); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	return call.None{}, err
}
