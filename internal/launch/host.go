package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/dsort/dsort/internal/mem"
)

// Host is a place to start this executable, any number of times and from several goroutines at once.
type Host struct {
	// Name is what the user calls the host.
	Name string
	// SharesNode says that it is a pod on one node with another of the run, so that no link lies between the two.
	SharesNode bool
	grant
	// mayReturn says that a failure to reach it may pass, as when it restarts.
	mayReturn bool
	// start returns once the executable runs on the host, which it may first have to reach and copy
	// the executable to. ctx bounds only that. The process gets no signal from the terminal: it must
	// end when its stdin does, which also happens if this process dies.
	start func(ctx context.Context, args ...string) (*process, error)
	// whyEnded, unless nil, asks the host's scheduler why it has ended the host, if it has.
	whyEnded func(ctx context.Context) string
}

// grant is what a scheduler has given on a host. Zero means that it has not said.
type grant struct {
	cores  int
	memory int64
	// coreSharers and memorySharers count the run's hosts that are one machine, with nothing to divide it among them.
	coreSharers, memorySharers int
}

// of returns what a host's workers get together, by default.
func (g grant) of(offer mem.Budget) (memory int64, cores int) {
	memory, cores = offer.Memory/int64(max(g.memorySharers, 1)), (offer.Threads-1)/max(g.coreSharers, 1)+1
	return min(memory, cmp.Or(g.memory/2, memory)), min(cores, cmp.Or(g.cores, cores))
}

// lastWord returns what to add to the loss of the host's agent.
func (h *Host) lastWord(ctx context.Context) string {
	if h.whyEnded != nil {
		if why := h.whyEnded(ctx); why != "" {
			return "; " + why
		}
	}
	return ""
}

func localHost() *Host {
	return &Host{Name: "localhost", start: func(ctx context.Context, args ...string) (*process, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		executable, err := self()
		if err != nil {
			return nil, err
		}
		return startProcess(exec.Command(executable, args...))
	}}
}

func self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find this program's own file: %w", err)
	}
	return path, nil
}
