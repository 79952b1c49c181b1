//go:build linux

package testhosts

import (
	"fmt"
	"os"
	"path/filepath"
)

const sshdConfig = `HostKey %s
PidFile none
PermitRootLogin prohibit-password
PasswordAuthentication no
KbdInteractiveAuthentication no
UsePAM no
StrictModes no
MaxSessions 4
# A host without credentials must not ask a cloud's metadata address for them.
SetEnv AWS_EC2_METADATA_DISABLED=true
`

// StartSSH starts an sshd on every host, and gives root a key and known hosts there, so that
// "ssh node2" works from any host. All are in each home's .ssh, where a test may change them.
func (c *Cluster) StartSSH() error {
	keys := filepath.Join(c.Dir, "keys")
	if err := c.Hosts[0].Script(`
		mkdir "$1"; cd "$1"
		ssh-keygen -q -t ed25519 -N '' -f host
		ssh-keygen -q -t ed25519 -N '' -f id_ed25519
		cp id_ed25519.pub authorized_keys
		echo "node*,10.71.0.*,10.72.0.*,fd71::* $(cat host.pub)" >known_hosts
		echo 'KexAlgorithms curve25519-sha256' >config`, keys); err != nil {
		return err
	}
	config := filepath.Join(keys, "sshd_config")
	if err := os.WriteFile(config, fmt.Appendf(nil, sshdConfig, filepath.Join(keys, "host")), 0o600); err != nil {
		return err
	}
	for _, h := range c.Hosts {
		const install = `mkdir -p /run/sshd "$2/.ssh"; cd "$1"
			cp id_ed25519 authorized_keys known_hosts config "$2/.ssh"`
		if err := h.Script(install, keys, h.Home); err != nil {
			return err
		}
		if err := h.daemon("sshd", "-D", "-e", "-f", config); err != nil {
			return err
		}
	}
	for _, h := range c.Hosts {
		if err := h.await("sshd", `ss -Htln 'sport = 22' | grep -q .`); err != nil {
			return err
		}
	}
	return nil
}
