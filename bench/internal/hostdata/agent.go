// Package hostdata looks after a benchmark's data on a worker's host, from the first check to the last removal.
package hostdata

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dsort/dsort/bench/internal/sorter"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// The methods that an Agent answers.
const (
	Describe   call.Method[[]string, []resultfile.Dir] = "describe"
	InMemory   call.Method[[]string, bool]             = "in memory"
	CheckSpace call.Method[[]disk.Need, call.None]     = "check space"
	CheckInput call.Method[InputRequest, call.None]    = "check input"
	ClaimStore call.Method[StoreClaim, call.None]      = "claim store"
	Generate   call.Method[GenerateRequest, Generated] = "generate"
	Audit      call.Method[AuditRequest, Audited]      = "audit"
	Prepare    call.Method[PrepareRequest, []string]   = "prepare"
	Clear      call.Method[ClearRequest, call.None]    = "clear"
	Keep       call.Method[KeepRequest, call.None]     = "keep"
)

// Agent has what a host must remember between calls.
type Agent struct {
	// Progress counts the bytes that have been generated.
	Progress *atomic.Int64
	// Disks notices a disk that stalls.
	Disks *disk.Disks

	claim StoreClaim

	mu      sync.Mutex
	written []string // the prefixes that WillWrite was told
}

// Handlers returns what answers the methods.
func (a *Agent) Handlers() []call.Handler {
	return append(sorterHandlers(&sorter.Agent{Disks: a.Disks}),
		Describe.Handler(describeDirs),
		InMemory.Handler(anyInMemory),
		CheckSpace.Handler(checkSpace),
		CheckInput.Handler(CheckInputHere),
		ClaimStore.Handler(a.claimStore),
		Generate.Handler(a.generate),
		Audit.Handler(a.audit),
		Prepare.Handler(prepareInput),
		Clear.Handler(a.clear),
		Keep.Handler(keepFiles),
	)
}

// ClearRequest names directories to remove from each scratch directory, and prefixes to remove from the store.
type ClearRequest struct {
	call.Claims
	Names, Prefixes []string
}

// clear waits until the removals are on the disk, so that they take nothing from the next trial.
func (a *Agent) clear(ctx context.Context, c ClearRequest) (call.None, error) {
	if err := removeObjects(disk.FS{}.Until(ctx).Store(), c.Prefixes); err != nil {
		return call.None{}, err
	}
	files := disk.FS{Disks: a.Disks}
	dirs := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Data.Scratch, c.Runs.Scratch))))
	return call.None{}, parallel.Each(ctx, len(dirs), len(dirs), func(_, i int) error {
		err := files.Watch("clean up", dirs[i], func() error {
			scratch.Sweep(dirs[i]) // a worker that was killed has left its runs
			return nil
		})
		for _, name := range c.Names {
			path := filepath.Join(dirs[i], name)
			err = errors.Join(err, files.Watch("remove", path, func() error { return os.RemoveAll(path) }))
		}
		return errors.Join(err, files.SyncDir(dirs[i]))
	})
}
