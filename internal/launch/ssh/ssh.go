// Package ssh is the launcher for hosts that the user can log in to.
package ssh

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/launch/launcher"
)

// options override only what would hang a launch or garble its streams.
var options = []string{
	"-T",
	"-o", "BatchMode=yes",
	"-o", "RemoteCommand=none",
	"-o", "ClearAllForwardings=yes",
	// A host that vanishes must not keep this process waiting for good.
	"-o", "ServerAliveInterval=10",
	"-o", "ServerAliveCountMax=6",
}

// Launcher is the names of some hosts. It runs the system's ssh, so that the user's own settings apply.
type Launcher []string

func (l Launcher) Check() error {
	for _, name := range l {
		if err := hostlist.CheckName(name); err != nil {
			return fmt.Errorf("host %q: %w", name, err)
		}
	}
	return nil
}

func (l Launcher) Open(_ context.Context, request launcher.Request) ([]*launcher.Machine, error) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("--hosts needs the ssh client: %w", err)
	}
	machines := make([]*launcher.Machine, len(l))
	for i, name := range l {
		machines[i] = request.Through(name, func() *exec.Cmd {
			return exec.Command(ssh, slices.Concat(options, []string{"--", name, "exec sh"})...)
		})
		machines[i].MayReturn = true
	}
	return machines, nil
}

func (Launcher) Close(context.Context) error { return nil }
