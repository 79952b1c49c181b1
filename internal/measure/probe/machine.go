package probe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// step is one measurement of a machine. Each takes a set time, so that workers that start together are measured
// together.
type step string

const (
	compute    step = "compute"
	memoryCopy step = "memory copy"
	cacheCopy  step = "cache copy"
	diskWrite  step = "disk write"
	diskRead   step = "disk read"
	diskMixed  step = "disk read and write"
)

// isOfDisks reports whether the step loads the disks. diskRead and diskMixed read what diskWrite wrote.
func (s step) isOfDisks() bool { return s == diskWrite || s == diskRead || s == diskMixed }

// record puts what the step measured into a worker's limits.
func (s step) record(w *Worker, m measurement) {
	l := &w.Limits
	switch s {
	case compute:
		l.Compute = m.Rate
	case memoryCopy:
		l.Memory = m.Rate
	case cacheCopy:
		l.CacheCopy = m.Rate
	default:
		s.setDiskRate(&l.DiskRates, m.Rate)
	}
	l.NoDevice = l.NoDevice || m.NoDevice
	for i, disk := range m.Disks {
		if i == len(l.Disks) {
			l.Disks = append(l.Disks, resultfile.DiskLimits{Path: w.AsGiven(disk.Dir), ID: disk.ID})
		}
		s.setDiskRate(&l.Disks[i].DiskRates, disk.Rate)
	}
}

func (s step) setDiskRate(r *resultfile.DiskRates, rate float64) {
	switch s {
	case diskWrite:
		r.DiskWrite = rate
	case diskRead:
		r.DiskRead = rate
	case diskMixed:
		r.DiskMixed = rate
	}
}

// These are the Disk of a request for all disks at once, and of one for none.
const allDisks, noDisk = -1, math.MaxInt32

const (
	// pieceSize is what a lane, which is one of a step's goroutines, moves between two looks at the clock.
	pieceSize = 1 << 20
	// A worker's files take at most maxRoom in a directory. Those of a host take at most 1/roomParts of the free space.
	maxRoom   = 2 << 30
	roomParts = 4
)

type measureRequest struct {
	Share
	Step     step
	Duration time.Duration
	Disk     int
}

type measurement struct {
	Rate float64 // in bytes per second
	// NoDevice says that the kernel did not see a disk step's bytes pass a device.
	NoDevice bool
	Disks    []diskRate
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
func (a *Agent) measure(ctx context.Context, p measureRequest) (result measurement, err error) {
	p.Budget.LimitHeap()
	m := machine{Budget: p.Budget, watch: a.Disks, room: maxRoom, neighbours: p.Neighbours}
	m.Threads = m.UsableThreads()
	dirs := p.Data.Join(DirName)
	if !slices.Equal(p.Runs.Scratch, p.Data.Scratch) {
		dirs = append(dirs, p.Runs.Join(DirName)...)
	}
	files := disk.FS{Disks: a.Disks}
	var volumes []disk.Volume
	for i, dir := range dirs {
		if err := files.Watch("create", dir, func() error { return os.MkdirAll(dir, 0o777) }); err != nil {
			return result, err
		}
		volume, err := disk.VolumeOf(dir)
		if err != nil {
			return result, err
		}
		// A directory for runs that is in memory would hide the rate of the disks that hold the data.
		isNew := !slices.ContainsFunc(volumes, func(v disk.Volume) bool { return v.Device == volume.Device })
		if isNew && (i < len(p.Data.Scratch) || !volume.InMemory()) {
			m.dirs = append(m.dirs, dir)
			volumes = append(volumes, volume)
			room, err := disk.Room(dir)
			if err != nil {
				return result, err
			}
			m.room = min(m.room, room/int64(roomParts*p.Neighbours*len(dirs)))
		}
	}
	if p.Disk >= len(m.dirs) {
		return result, nil
	}
	if p.Disk != allDisks {
		m.dirs = m.dirs[p.Disk:][:1]
		volumes = volumes[p.Disk:][:1]
	}
	result, err = m.measure(ctx, p.Step, p.Duration)
	for i := range result.Disks {
		result.Disks[i].ID = meter.DiskID(uint64(volumes[i].Device))
	}
	return result, err
}

func describeHost(_ context.Context, share Share) (resultfile.Host, error) {
	host := hostinfo.Describe(share.IPs...)
	if volume, err := disk.VolumeOf(share.Data.Scratch[0]); err == nil { // otherwise the disk's own steps will fail
		host.FileSystem = volume.Kind
	}
	return host, nil
}

func (m machine) measure(ctx context.Context, step step, duration time.Duration) (result measurement, err error) {
	switch step {
	case compute:
		result.Rate, err = m.compute(ctx, duration)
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

// runLanes runs lanes side by side. It returns the bytes that they moved, and the rate until the last lane returned.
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

// fillRandom keeps a file system or a store that compresses from looking faster than it is.
// Nothing compresses across pieces, so all are copies of the first.
func fillRandom(buffer []byte) {
	first := buffer[:min(len(buffer), pieceSize)]
	_, _ = rand.NewChaCha8([32]byte{}).Read(first) // it cannot fail
	for piece := range slices.Chunk(buffer[len(first):], pieceSize) {
		copy(piece, first)
	}
}

// compute has all threads draw random bytes, and returns the rate of the median piece. The pieces are so short that few
// are interrupted, so other programs hardly change that rate. A lower clock does.
func (m machine) compute(ctx context.Context, duration time.Duration) (rate float64, _ error) {
	const pieceBytes, mostPieces = 32 << 10, 2000
	seconds := make([][]float64, m.Threads)
	_, _, err := runLanes(ctx, duration, m.Threads, func(lane int, p *pace) error {
		random, piece := rand.NewChaCha8([32]byte{}), make([]byte, pieceBytes)
		for going := true; going && len(seconds[lane]) < mostPieces; going = p.moved(pieceBytes) {
			start := time.Now()
			_, _ = random.Read(piece) // it cannot fail
			seconds[lane] = append(seconds[lane], time.Since(start).Seconds())
		}
		return nil
	})
	return calc.Ratio(pieceBytes, calc.Usual(slices.Concat(seconds...), func(s float64) float64 { return s })), err
}

func (m machine) memoryCopy(ctx context.Context, duration time.Duration) (rate float64, err error) {
	// The buffers of a host's workers together must overflow the processor's caches, if the budget allows.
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
		for at := 0; ; at = (at + pieceSize) % half {
			copy(own[half+at:][:pieceSize], own[at:])
			if !p.moved(pieceSize) {
				return nil
			}
		}
	})
	return rate, err
}
