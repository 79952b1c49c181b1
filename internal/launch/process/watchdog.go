package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Watchdog is a shell that runs a script once this process has died, even by SIGKILL. A heartbeat cannot take its
// place: from another host, a process that has died looks just like a connection that is down for a moment.
type Watchdog struct {
	cmd *exec.Cmd
	// lifeline is the shell's stdin, which the kernel closes when this process dies.
	lifeline io.Closer
}

// StartWatchdog starts a watchdog. Its script sees args as $1, $2, ... and files as descriptors 3, 4, ...
func StartWatchdog(script string, args []string, files ...*os.File) (*Watchdog, error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", "read _; " + script, "sh"}, args...)...)
	cmd.ExtraFiles = files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Watchdog{cmd, lifeline}, nil
}

// Dismiss ends the watchdog, if there is one, before it has run its script.
func (w *Watchdog) Dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill() // someone else may have killed it
		_ = w.cmd.Wait()         // the error says that it was killed
	}
}

// WriteIfKilled has a watchdog write a line to the process's stdin, if this process dies before it calls Stop.
func (p *Process) WriteIfKilled(line string) error {
	if p.isRemote { // its pipes end with this process, so the relay that carries them must write the line
		return nil
	}
	stdin, stdinErr := duplicate(p.Stdin)
	stdout, stdoutErr := duplicate(p.Stdout)
	defer ClosePipes(stdin, stdout)
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	// The shell holds stdout open for a moment, since ssh and kubectl pass nothing on once their output is closed.
	w, err := StartWatchdog(`printf '\n%s\n' "$1" >&3; exec sleep 2`, []string{line}, stdin, stdout)
	p.watchdog.Store(w)
	return err
}

// duplicate returns a copy of a pipe for a child process. Passing the original would put it into blocking mode, in
// which Close cannot wake the goroutines that wait on it.
func duplicate(pipe *os.File) (*os.File, error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	controlErr := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), pipe.Name()), nil
}
