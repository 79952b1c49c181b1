package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// probeStep is one measure of a machine. Each takes a set time, so that workers that start together are measured
// together.
type probeStep string

const (
	memoryCopy probeStep = "memory copy"
	cacheCopy  probeStep = "cache copy"
	diskWrite  probeStep = "disk write"
	diskRead   probeStep = "disk read"
	diskMixed  probeStep = "disk read and write"
)

// probeSteps are in order, since diskRead and diskMixed read what diskWrite wrote.
var probeSteps = []probeStep{memoryCopy, cacheCopy, diskWrite, diskRead, diskMixed}

func (s probeStep) usesDisks() bool { return s != memoryCopy && s != cacheCopy }

func (s probeStep) rateIn(l *resultfile.Limits) *float64 {
	if s.usesDisks() {
		return s.diskRateIn(&l.DiskRates)
	}
	return map[probeStep]*float64{memoryCopy: &l.Memory, cacheCopy: &l.CacheCopy}[s]
}

func (s probeStep) diskRateIn(r *resultfile.DiskRates) *float64 {
	return map[probeStep]*float64{diskWrite: &r.DiskWrite, diskRead: &r.DiskRead, diskMixed: &r.DiskMixed}[s]
}

// allDisks is the Disk of a request for all at once.
const allDisks = -1

const (
	// pieceSize is what a lane, which is one of a step's goroutines, moves between two looks at the clock.
	pieceSize = 1 << 20
	// A probe's files take at most this much in a directory, and a host's take at most a part of what is free.
	maxProbeRoom   = 2 << 30
	probeRoomParts = 4
)

type measureRequest struct {
	Step     probeStep
	Duration time.Duration
	Disk     int
	launch.Claims
	Budget mem.Budget
	// Neighbours is how many workers share the host.
	Neighbours int
	IPs        []netip.Addr
}

type measurement struct {
	Rate float64 // in bytes per second
	// NoDevice says that the kernel did not see a disk step's bytes pass a device.
	NoDevice bool
	Disks    []diskRate
	Machine  resultfile.Host
}

type diskRate struct {
	Dir, ID string
	Rate    float64
}

// machine is one worker's share of a host.
type machine struct {
	mem.Budget
	watch *disk.Disks
	// dirs, one on each disk, are where the steps put their files, which the caller removes.
	dirs []string
	// room is the most that the files in each directory may take.
	room int64
	// neighbours is how many workers share the host.
	neighbours int
}

// measure runs a step on the disks that a trial would use.
func (a *agent) measure(ctx context.Context, p measureRequest) (result measurement, err error) {
	p.Budget.LimitHeap()
	m := machine{Budget: p.Budget, watch: &a.Disks, room: maxProbeRoom, neighbours: p.Neighbours}
	m.Threads = m.UsableThreads()
	dirs := listOr(slices.Concat(p.Data.Join(probeName), p.Runs.Join(probeName)))
	var volumes []disk.Volume
	for i, dir := range dirs {
		if err := makeDir(disk.FS{Disks: m.watch}, dir); err != nil {
			return result, err
		}
		volume, err := disk.VolumeOf(dir)
		if err != nil {
			return result, err
		}
		// Runs in memory would hide the rate of the disks that hold the data.
		isNew := !slices.ContainsFunc(volumes, func(v disk.Volume) bool { return v.Device == volume.Device })
		if isNew && (i < len(p.Data.Scratch) || !volume.InMemory()) {
			m.dirs, volumes = append(m.dirs, dir), append(volumes, volume)
			m.room = min(m.room, volume.Free/int64(probeRoomParts*p.Neighbours*len(dirs)))
		}
	}
	if p.Disk >= len(m.dirs) {
		return result, nil
	}
	if p.Disk != allDisks {
		m.dirs, volumes = m.dirs[p.Disk:][:1], volumes[p.Disk:][:1]
	}
	result, err = m.measure(ctx, p.Step, p.Duration)
	for i := range result.Disks {
		result.Disks[i].ID = meter.DiskID(uint64(volumes[i].Device))
	}
	if p.Step == probeSteps[len(probeSteps)-1] {
		result.Machine = hostinfo.Describe(p.IPs...)
		result.Machine.FileSystem = volumes[0].Kind
	}
	return result, err
}

func (m machine) measure(ctx context.Context, step probeStep, duration time.Duration) (result measurement, err error) {
	switch step {
	case memoryCopy:
		result.Rate, err = m.memoryCopy(ctx, duration)
	case cacheCopy:
		result.Rate, err = m.cacheCopy(ctx, duration)
	case diskWrite:
		result, err = m.disks(ctx, duration, "", "written")
	case diskRead:
		result, err = m.disks(ctx, duration, "written", "")
	case diskMixed:
		result, err = m.disks(ctx, duration, "written", "copied")
	}
	if err != nil {
		return measurement{}, fmt.Errorf("cannot probe %s: %w", step, err)
	}
	return result, nil
}

// pace counts what the lanes of a step have moved, and tells them when to stop.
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

// runLanes runs lanes side by side. It returns their bytes, and those per second until the last has returned.
func runLanes(
	ctx context.Context, duration time.Duration, lanes int, run func(lane int, p *pace) error,
) (bytes int64, rate float64, err error) {
	start := time.Now()
	p := &pace{ctx: ctx, deadline: start.Add(duration)}
	err = parallel.Each(ctx, lanes, lanes, func(_, lane int) error { return run(lane, p) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return p.bytes.Load(), float64(p.bytes.Load()) / time.Since(start).Seconds(), err
}

// fillRandom keeps a file system or a link that compresses from looking faster than it is.
// Nothing compresses across pieces, so all are copies of the first.
func fillRandom(buffer []byte) {
	first := buffer[:min(len(buffer), pieceSize)]
	_, _ = rand.NewChaCha8([32]byte{}).Read(first) // it cannot fail
	for piece := range slices.Chunk(buffer[len(first):], pieceSize) {
		copy(piece, first)
	}
}

func (m machine) memoryCopy(ctx context.Context, duration time.Duration) (rate float64, err error) {
	// With its neighbours', enough to overflow the processor's caches, if the budget allows.
	total := min(max(128<<20, int64(m.Threads)*16<<20)/int64(m.neighbours), m.Work()*3/4)
	pieces := max(int(total/pieceSize)/m.Threads/2, 1)
	half := pieces * pieceSize
	buffer, err := mem.Alloc(2 * half * m.Threads)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, mem.Free(buffer)) }()
	// Pages are touched first, so that no fault is timed.
	err = parallel.Each(ctx, m.Threads, 2*pieces*m.Threads, func(_, piece int) error {
		clear(buffer[piece*pieceSize:][:pieceSize])
		return nil
	})
	if err != nil {
		return 0, err
	}
	_, rate, err = runLanes(ctx, duration, m.Threads, func(lane int, p *pace) error {
		own := buffer[2*half*lane:]
		for at := 0; p.moved(copy(own[half+at:][:pieceSize], own[at:])); {
			at = (at + pieceSize) % half
		}
		return nil
	})
	return rate, err
}
