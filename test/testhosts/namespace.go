//go:build linux

package testhosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// toolTimeout bounds every wait for a tool or a daemon, on a machine that may be busy.
const toolTimeout = time.Minute

// namespace is a network, mount and host-name namespace, kept alive by an idle process.
type namespace struct {
	holder *exec.Cmd
	stdin  io.Closer
	id     string
}

// Process is a process on a host.
type Process struct {
	PID  int
	Args []string
}

func newNamespace() (n *namespace, err error) {
	n = &namespace{holder: exec.Command("cat")}
	// With CLONE_NEWNS among these, Go also stops mounts from spreading to the machine.
	const own = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS
	n.holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: own, Setsid: true}
	if n.stdin, err = n.holder.StdinPipe(); err != nil {
		return nil, err
	}
	if err := n.holder.Start(); err != nil {
		return nil, fmt.Errorf("cannot make namespaces: %w", err)
	}
	if n.id, err = networkOf(n.holder.Process.Pid); err != nil {
		return nil, errors.Join(err, n.stdin.Close(), n.holder.Wait())
	}
	return n, nil
}

func networkOf(pid int) (string, error) { return os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) }

func (n *namespace) pid() string { return strconv.Itoa(n.holder.Process.Pid) }

// command does not fork, so the process that it starts is the program itself.
func (n *namespace) command(ctx context.Context, args ...string) *exec.Cmd {
	enter := []string{"--target", n.pid(), "--net", "--mount", "--uts", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// script runs shell commands, which see args as $1, $2, ..., and stops at the first that fails.
func (n *namespace) script(text string, args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	output, err := n.command(ctx, append([]string{"sh", "-ec", text, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s %q: %w: %s", strings.TrimSpace(text), args, err, output)
	}
	return nil
}

// Processes returns the live processes on the host. All descend from commands that were run there.
func (n *namespace) Processes() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var list []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == n.holder.Process.Pid {
			continue
		}
		if id, _ := networkOf(pid); id != n.id { // one that has ended is in none
			continue
		}
		if line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); err == nil {
			args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
			list = append(list, Process{PID: pid, Args: args})
		}
	}
	return list, nil
}

func (n *namespace) close() error {
	err := eventually(func() error {
		left, err := n.Processes()
		for _, p := range left {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // fails only if it has ended since
		}
		if len(left) > 0 {
			return fmt.Errorf("processes outlive their host: %v", left)
		}
		return err
	})
	return errors.Join(err, n.stdin.Close(), n.holder.Wait())
}

// eventually tries until there is no error or toolTimeout has passed.
func eventually(try func() error) error {
	for deadline := time.Now().Add(toolTimeout); ; time.Sleep(50 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
