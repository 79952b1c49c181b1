package launch

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
)

// sshOptions override only what would hang a launch or garble its streams.
var sshOptions = []string{
	"-T",
	"-o", "BatchMode=yes",
	"-o", "RemoteCommand=none",
	"-o", "ClearAllForwardings=yes",
	// A host that vanishes must not keep the launcher waiting for good.
	"-o", "ServerAliveInterval=10",
	"-o", "ServerAliveCountMax=6",
}

// sshFailed is the exit code by which ssh tells its own failure from the command's.
const sshFailed = 255

func explainLogin(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == sshFailed {
		return errors.New("ssh to it must work without a prompt")
	}
	return err
}

// sshHosts returns hosts that are reached through the system's ssh, under the user's own settings.
func sshHosts(in *installer, names []string) ([]*Host, error) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("--hosts needs the ssh client: %w", err)
	}
	hosts := make([]*Host, len(names))
	for i, name := range names {
		if err := checkName(name); err != nil {
			return nil, fmt.Errorf("host %q: %w", name, err)
		}
		hosts[i] = in.host(name, func() *exec.Cmd {
			return exec.Command(ssh, slices.Concat(sshOptions, []string{"--", name, "exec sh"})...)
		})
		hosts[i].mayReturn = true
	}
	return hosts, nil
}
