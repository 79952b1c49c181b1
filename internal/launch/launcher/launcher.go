// Package launcher defines how a cluster gets its machines. Packages ssh, slurm and kube each implement Launcher.
package launcher

import (
	"cmp"
	"context"
	"os/exec"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/mem"
)

// Launcher is one way to start this program on other machines.
type Launcher interface {
	// Check refuses settings that cannot work. It touches no other machine.
	Check() error
	// Open returns the machines, once they are ready for programs to start there.
	Open(context.Context, Request) ([]*Machine, error)
	// Close gives back whatever Open has acquired, also if Open failed or was never called.
	Close(context.Context) error
}

// Request is what a cluster asks of its launcher.
type Request struct {
	// Workers is the number of workers, or zero for one on each machine.
	Workers int
	// Installer turns a command that runs sh on a machine into this program.
	Installer *install.Installer
	// JoinTimeout is how long a machine may take to become ready.
	JoinTimeout time.Duration
	// SilenceTimeout is how long a program on a machine may be silent before it counts as lost.
	SilenceTimeout time.Duration
	// LeavesOut asks Open to go on if only some machines become ready. The Start of each other one says why it has not.
	LeavesOut bool
	// Note shows the user a line of text. It may be called from any goroutine.
	Note func(text string)
}

// StartFunc starts this program with some arguments.
type StartFunc func(ctx context.Context, args ...string) (*process.Process, error)

// Machine is a place to start this program, any number of times and from several goroutines at once.
// Only Name and Start must be set.
type Machine struct {
	// Name is what the user calls the machine.
	Name string
	// Start returns once the program runs on the machine, and ctx bounds only that wait. The program must end when
	// its stdin does, which also happens if this process dies.
	Start StartFunc
	// WhyEnded asks the scheduler why it has ended the machine. The answer is empty if it has not.
	WhyEnded func(ctx context.Context) string
	// MayReturn says that a failure to reach the machine may pass, as when it restarts.
	MayReturn bool
	// MayPass, unless nil, picks the failures of an agent's first start after which it is tried again.
	MayPass func(error) bool
	// SharesNode says that the machine is a pod on the same node as another, so that no link lies between the two.
	SharesNode bool
	Grant      Grant
	// TempDirs takes the place of the system's temporary directory.
	TempDirs []string
	// Quotas are the scheduler's bounds on the machine's directories.
	Quotas []disk.Quota
	// AccessAdvice follows every error which says that a permission is lacking.
	AccessAdvice string
}

// Grant is what a scheduler has given on a machine. A field is zero if the scheduler has not said.
type Grant struct {
	Cores  int
	Memory int64
	// CoreSharers and MemorySharers count the machines that run on one node with no limit to divide it among them.
	CoreSharers, MemorySharers int
}

// Limit returns what a machine's workers get together by default, given what its agent finds there.
func (g Grant) Limit(offer mem.Budget) (memory int64, cores int) {
	memory = offer.Memory / int64(max(g.MemorySharers, 1))
	cores = (offer.Threads-1)/max(g.CoreSharers, 1) + 1
	return min(memory, cmp.Or(g.Memory/2, memory)), min(cores, cmp.Or(g.Cores, cores))
}

// Through returns a machine that is reached by a command which runs sh there.
func (r Request) Through(name string, shell func() *exec.Cmd) *Machine {
	return &Machine{Name: name, Start: func(ctx context.Context, args ...string) (*process.Process, error) {
		return r.Installer.Start(ctx, shell(), args...)
	}}
}

// Local returns the machine that this process runs on.
func Local() *Machine {
	return &Machine{Name: "localhost", Start: func(ctx context.Context, args ...string) (*process.Process, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		executable, err := process.Self()
		if err != nil {
			return nil, err
		}
		return process.Start(exec.Command(executable, args...))
	}}
}
