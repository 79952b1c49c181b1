// Package sorter runs another program in dsort's place. The launching host has its command and its processes, and every
// host has an Agent that lays out its directories and reads the kernel's counters.
package sorter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/report/doc"
)

// stopGrace is how long a supervisor has to end a command's processes.
const stopGrace = 2*process.KillGrace + killTimeout

// Command is a shell command under a supervisor.
type Command struct {
	supervisor *process.Process
	line       string
}

// report is the supervisor's account of a command that has ended.
type report struct {
	// Failure is empty if the shell exited with 0.
	Failure string
	Left    []string
	Usage   meter.Usage
}

// Prepare starts a supervisor and waits until it is ready, so that its start is no part of the command's time.
// The caller must call Run or Close.
func Prepare(line string, variables []string) (*Command, error) {
	self, err := process.Self()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, launcher.AgentArgument, supervisorArgument)
	cmd.Env = append(os.Environ(), variables...)
	p, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	// A program's other packages may print lines as they are initialised.
	for said := ""; said != readyLine; {
		if said, err = p.ReadString('\n'); err != nil {
			return nil, fmt.Errorf("cannot start the sorter's supervisor: %w", errors.Join(err, p.Stop(stopGrace)))
		}
	}
	return &Command{p, line}, nil
}

// Run runs the command, and returns what its processes have used. When Run returns, they have all ended.
func (c *Command) Run(ctx context.Context) (meter.Usage, error) {
	defer context.AfterFunc(ctx, c.Close)()
	var r report
	_, err := fmt.Fprintf(c.supervisor, "%q\n", c.line)
	if err == nil {
		err = json.NewDecoder(c.supervisor).Decode(&r)
	}
	stopErr := c.supervisor.Stop(stopGrace)
	switch exit, hasFailed := errors.AsType[*process.ExitError](stopErr); {
	case ctx.Err() != nil:
		return r.Usage, context.Cause(ctx)
	case err != nil:
		return r.Usage, fmt.Errorf("lost its supervisor: %w", errors.Join(err, stopErr))
	case r.Failure != "" && hasFailed && exit.Stderr != "":
		return r.Usage, fmt.Errorf("%s: %s", r.Failure, exit.Stderr)
	case r.Failure != "":
		return r.Usage, errors.New(r.Failure)
	}
	return r.Usage, leftBehind(r.Left)
}

// Close ends the command and all its processes.
func (c *Command) Close() { _ = c.supervisor.Stop(stopGrace) } // Run reports the error

func leftBehind(processes []string) error {
	if len(processes) == 0 {
		return nil
	}
	return fmt.Errorf("left processes behind, which were ended: %s",
		strings.Join(doc.Few(processes, doc.MaxListed, "more"), ", "))
}
