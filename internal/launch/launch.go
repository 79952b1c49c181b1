// Package launch starts this executable again: on this host, over ssh, or on the nodes of a Slurm
// allocation. It knows nothing of what the processes do.
package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
)

// Host is a place to start processes, any number of them and from several goroutines at once.
type Host struct {
	// Name is what the user calls the host.
	Name string
	// Cores and Memory are what a scheduler has granted on the host, or zero where none has said.
	Cores  int
	Memory int64

	executable string
	remote     *remote // nil for this host
}

// Command is one run of this executable.
type Command struct {
	Args []string
	// Stderr, unless nil, gets the process's stderr as it comes, a whole line in each Write.
	Stderr io.Writer
}

// Local returns this host n times.
func Local(n int) ([]*Host, error) {
	executable, err := self()
	if err != nil {
		return nil, err
	}
	return slices.Repeat([]*Host{{Name: "localhost", executable: executable}}, n), nil
}

// Spread returns the host of each of n processes, dealt in turn.
func Spread(hosts []*Host, n int) []*Host {
	places := make([]*Host, n)
	for i := range places {
		places[i] = hosts[i%len(hosts)]
	}
	return places
}

// Start returns once the executable runs on the host, which it may first have to reach and copy
// the executable to. Its error names the host. Start every host at once and join the errors, so
// that the user sees all that fail; Start itself bounds how many connect at a time.
//
// ctx bounds only the start. The process gets no signal from the terminal or from here: it must
// end when its stdin does, which also happens if this process dies. Call Stop when done with it.
func (h *Host) Start(ctx context.Context, command Command) (*Process, error) {
	if ctx.Err() != nil {
		return nil, &Error{Host: h.Name, Err: context.Cause(ctx)}
	}
	if h.remote != nil {
		return h.remote.start(ctx, h.Name, command)
	}
	return startProcess(h.Name, exec.Command(h.executable, command.Args...), command.Stderr)
}

func self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find this program's own file: %w", err)
	}
	return path, nil
}
