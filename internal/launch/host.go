package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
)

// Host is a place to start this executable, any number of times and from several goroutines at once.
type Host struct {
	// Name is what the user calls the host.
	Name string
	// cores and memory are what a scheduler has granted on the host, or zero where none has said.
	cores  int
	memory int64
	// mayReturn says that a failure to reach it may pass, as when it restarts.
	mayReturn bool
	// start returns once the executable runs on the host, which it may first have to reach and copy
	// the executable to. ctx bounds only that. The process gets no signal from the terminal: it must
	// end when its stdin does, which also happens if this process dies.
	start func(ctx context.Context, args ...string) (*process, error)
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
