package launch

import (
	"errors"
	"fmt"
	"strings"
)

// HostError is a failure that some hosts share.
type HostError struct {
	// Hosts is empty where all runs on this host.
	Hosts []string
	Err   error
}

func (e *HostError) Error() string { return onHosts(e.Hosts, printable(e.Err.Error())) }
func (e *HostError) Unwrap() error { return e.Err }

func onHosts(hosts []string, text string) string {
	if len(hosts) == 0 {
		return text
	}
	return strings.Join(hosts, ", ") + ": " + text
}

// ExitError is the end of a process that was killed, crashed, or exited without reporting why.
type ExitError struct {
	Err error
	// Stderr is the last of what the process wrote there, on one line.
	Stderr string
}

func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s (%v)", e.Stderr, e.Err)
}

func (e *ExitError) Unwrap() error { return e.Err }

// ReportedError is a failure that an agent or a worker has reported itself.
type ReportedError struct{ Message string }

func (e *ReportedError) Error() string { return e.Message }

// IsReported tells an agent's own refusal from its loss, and from an interruption.
func IsReported(err error) bool {
	_, reported := errors.AsType[*ReportedError](err)
	return reported
}

// LostError says that an agent has ended, or fallen silent, and will answer no more.
type LostError struct{ Err error }

func (e *LostError) Error() string { return "lost the agent: " + e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

func isLost(err error) bool {
	_, lost := errors.AsType[*LostError](err)
	return lost
}
