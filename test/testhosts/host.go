//go:build linux

package testhosts

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Host is one host of a Cluster.
type Host struct {
	Name string
	// Addr and Addr6 are on the first network.
	Addr, Addr6, SecondAddr netip.Addr
	// Dir is a directory for this host's files, and where its commands start. Home is root's home there.
	Dir, Home string

	*namespace
	cluster *Cluster
	cgroups []string // the cgroup.procs files that its processes join
}

// Command returns a command that runs on the host, with a small environment of its own. Signals to
// its process reach the program itself, and it dies with the process that started it.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	const enter = `cd "$1"; shift; while [ "$1" != -- ]; do echo $$ >"$1"; shift; done; shift; exec "$@"`
	line := append(append([]string{"sh", "-ec", enter, "sh", h.Dir}, h.cgroups...), "--", program)
	cmd := h.command(ctx, append(line, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + h.Home, "LC_ALL=C.UTF-8", "SLURM_CONF=" + h.cluster.slurmConfig(),
	}
	return cmd
}

// Script runs shell commands on the host, which see args as $1, $2, ..., until one fails.
func (h *Host) Script(text string, args ...string) error {
	if err := h.script(text, args...); err != nil {
		return fmt.Errorf("%s: %w", h.Name, err)
	}
	return nil
}

// Path returns the name under which the caller sees what the host sees at an absolute path, its own mounts included.
func (h *Host) Path(path string) string { return filepath.Join("/proc", h.pid(), "root", path) }

// Tmpfs mounts a file system of size bytes on dir, which it makes. Only this host sees its files.
// Called again, it changes the size.
func (h *Host) Tmpfs(dir string, size int64) error {
	return h.Script(`
		mkdir -p "$1"
		if mountpoint -q "$1"; then mount -o "remount,size=$2" "$1"; else mount -t tmpfs -o "size=$2" tmpfs "$1"; fi`,
		dir, fmt.Sprint(size))
}

// ReplaceFile gives the host its own content for a file of the machine, such as /etc/hosts.
func (h *Host) ReplaceFile(path, content string) error {
	return h.Script(`own=$(mktemp -p /run); printf %s "$2" >"$own"; chmod 644 "$own"; mount --bind "$own" "$1"`,
		path, content)
}

func (h *Host) furnish(names string) error {
	if err := errors.Join(os.MkdirAll(h.Dir, 0o755), os.MkdirAll(h.Home, 0o700)); err != nil {
		return err
	}
	// Only a fresh sysfs shows this namespace's interfaces, but it would hide the machine's cgroups.
	if err := h.Script(`
		printf %s "$1" >/proc/sys/kernel/hostname
		mount -t tmpfs -o mode=755 tmpfs /run
		mkdir /run/sys
		mount -t sysfs sysfs /run/sys
		mount --bind /run/sys/class/net /sys/class/net
		mount --bind /run/sys/devices/virtual/net /sys/devices/virtual/net`, h.Name); err != nil {
		return err
	}
	// ssh and sshd take the home from the user database, not from the environment.
	users := fmt.Sprintf("root:*:0:0::%s:/bin/bash\nsshd:*:65533:65534::/run/sshd:/bin/false\n"+
		"nobody:*:65534:65534::/:/bin/false\n", h.Home)
	return errors.Join(h.ReplaceFile("/etc/passwd", users), h.ReplaceFile("/etc/hosts", names))
}

// daemon starts a program that runs until the cluster closes, with its output in a file of the host's directory.
func (h *Host) daemon(program string, args ...string) error {
	path, err := exec.LookPath(program) // sshd insists on a full path
	if err != nil {
		return err
	}
	log, err := os.Create(h.logOf(program))
	if err != nil {
		return err
	}
	cmd := h.Command(context.Background(), path, args...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr.Setsid = true
	if err = cmd.Start(); err == nil {
		go func() { _ = cmd.Wait() }() // it ends by being killed
	}
	return errors.Join(err, log.Close())
}

func (h *Host) logOf(program string) string { return filepath.Join(h.Dir, program+".log") }

// await runs a shell command until it succeeds. If it never does, the error holds a daemon's log.
func (h *Host) await(daemon, check string, args ...string) error {
	err := eventually(func() error { return h.Script(check, args...) })
	if err != nil {
		log, _ := os.ReadFile(h.logOf(daemon))
		return fmt.Errorf("%w\n%s: %s", err, daemon, strings.TrimSpace(string(log)))
	}
	return nil
}
