package sorter

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Agent is a host's part in a sorter's trial. It takes one call at a time.
type Agent struct {
	// Disks notices a disk that stalls.
	Disks *disk.Disks

	// kernel is kept, since the count of energy runs from its first reading.
	kernel *meter.Kernel

	// remover removes the links if this process ends during the trial.
	remover *process.Watchdog
}

// SettleRequest asks for the end of the processes that a sorter has started on a host.
type SettleRequest struct {
	// Mark is an entry of the command's environment. On another host, nothing else tells a process of this trial from
	// a server that was there before.
	Mark string
}

// Settle answers with what was left behind, if anything was. An error would cut short the other hosts' calls.
func Settle(ctx context.Context, r SettleRequest) (string, error) {
	find := func() []processID { return withVariable(r.Mark) }
	if left := awaitEnd(ctx, find); len(left) > 0 {
		return errors.Join(leftBehind(left), end(find)).Error(), nil
	}
	return "", nil
}

// Unstage removes the links.
func (a *Agent) Unstage(links []string) (err error) {
	a.remover.Dismiss()
	a.remover = nil
	for _, link := range links {
		if removeErr := os.Remove(link); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	return err
}
