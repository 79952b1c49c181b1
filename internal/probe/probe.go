// Package probe measures what one worker's disks, memory and links can carry. Each measure takes a
// set time, so that workers that start together are measured together.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// Step is one measure of a machine.
type Step string

// The steps. DiskRead and DiskMixed read what DiskWrite wrote.
const (
	DiskWrite  Step = "disk write"
	DiskRead   Step = "disk read"
	DiskMixed  Step = "disk read and write"
	CacheCopy  Step = "cache copy"
	MemoryCopy Step = "memory copy"
)

// pieceSize is what a lane moves between two looks at the clock.
const pieceSize = 1 << 20

// Machine is one worker's share of a host.
type Machine struct {
	// Dirs are where the steps put their files, which the caller removes.
	Dirs []string
	// Room is the most that the files in each directory may take.
	Room    int64
	Memory  int64
	Threads int
}

// Measure runs a step for about the given time, and returns its bytes per second.
func (m Machine) Measure(ctx context.Context, step Step, duration time.Duration) (rate float64, err error) {
	switch step {
	case DiskWrite:
		rate, err = m.disks(ctx, duration, "", "written")
	case DiskRead:
		rate, err = m.disks(ctx, duration, "written", "")
	case DiskMixed:
		rate, err = m.disks(ctx, duration, "written", "copied")
	case CacheCopy:
		rate, err = m.cacheCopy(ctx, duration)
	case MemoryCopy:
		rate, err = m.memoryCopy(ctx, duration)
	default:
		err = errors.New("no such step")
	}
	if err != nil {
		return 0, fmt.Errorf("cannot probe %s: %w", step, err)
	}
	return rate, nil
}

// pace counts what the lanes of a race have moved, and tells them when to stop.
type pace struct {
	ctx      context.Context
	deadline time.Time
	bytes    atomic.Int64
}

// moved counts bytes, and reports whether there is time for more.
func (p *pace) moved(bytes int) bool {
	p.bytes.Add(int64(bytes))
	return p.ctx.Err() == nil && time.Now().Before(p.deadline)
}

// race runs lanes side by side, and returns their bytes per second until the last has returned.
func race(ctx context.Context, duration time.Duration, lanes int, run func(lane int, p *pace) error) (float64, error) {
	start := time.Now()
	p := &pace{ctx: ctx, deadline: start.Add(duration)}
	err := parallel.Each(ctx, lanes, lanes, func(_, lane int) error { return run(lane, p) })
	return float64(p.bytes.Load()) / time.Since(start).Seconds(), cmp.Or(err, context.Cause(ctx))
}

// fillRandom keeps a file system or a link that compresses from looking faster than it is.
func fillRandom(buffer []byte) {
	_, _ = rand.NewChaCha8([32]byte{}).Read(buffer) // it cannot fail
}

func (m Machine) memoryCopy(ctx context.Context, duration time.Duration) (rate float64, err error) {
	// Enough to overflow the processor's caches, if the budget allows.
	total := min(max(128<<20, int64(m.Threads)*16<<20), m.Memory/2)
	pieces := max(int(total/pieceSize)/m.Threads/2, 1)
	half := pieces * pieceSize
	buffer, err := mem.Alloc(2 * half * m.Threads)
	if err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, mem.Free(buffer)) }()
	// Pages are touched first, so that no fault is timed.
	err = parallel.Each(ctx, m.Threads, 2*pieces*m.Threads, func(_, piece int) error {
		clear(buffer[piece*pieceSize:][:pieceSize])
		return nil
	})
	if err != nil {
		return 0, err
	}
	return race(ctx, duration, m.Threads, func(lane int, p *pace) error {
		own := buffer[2*half*lane:]
		for at := 0; p.moved(copy(own[half+at:][:pieceSize], own[at:])); {
			at = (at + pieceSize) % half
		}
		return nil
	})
}
