package launch

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// watchdog is a shell that waits for this process to die, and then does what that can do no more.
type watchdog struct {
	cmd      *exec.Cmd
	lifeline io.Closer
}

// startWatchdog starts one for a script, which sees args as $1, $2, ... and files as 3, 4, ...
func startWatchdog(script string, args []string, files []*os.File) (w *watchdog, err error) {
	w = &watchdog{cmd: exec.Command("/bin/sh", append([]string{"-c", "read _; " + script, "sh"}, args...)...)}
	w.cmd.ExtraFiles, w.cmd.SysProcAttr = files, &syscall.SysProcAttr{Setsid: true}
	if w.lifeline, err = w.cmd.StdinPipe(); err == nil {
		err = w.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// dismiss ends the watchdog, if there is one, before it has done anything.
func (w *watchdog) dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill() // someone else may have done that
		_ = w.cmd.Wait()         // it has been killed
	}
}

// goodbyeScript stays a moment, since ssh and kubectl would not pass its word on once their output is closed.
const goodbyeScript = `printf '\n{"Goodbye":true}\n' >&3; exec sleep 2`

// sayGoodbyeIfKilled spares an agent the wait for a successor: by itself it cannot tell a launcher's death from a lost
// connection.
func (p *process) sayGoodbyeIfKilled() error {
	stdin, stdinErr := duplicate(p.stdin)
	stdout, stdoutErr := duplicate(p.stdout)
	defer closeAll(stdin, stdout)
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return err
	}
	w, err := startWatchdog(goodbyeScript, nil, []*os.File{stdin, stdout})
	p.watchdog.Store(w)
	return err
}

// duplicate returns a pipe to pass on. Passing the original would make it block, so that no close could wake its users.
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
