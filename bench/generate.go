package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// generatedPiece is the page cache's largest unit. Files that are written in such pieces are quickest to map.
	generatedPiece = 2 << 20
	// writesPerDisk keep an NVMe drive busy, while others of them are being filled.
	writesPerDisk = 8
	// cachedBytes are still in the processor's cache when their checksum is taken.
	cachedBytes = 100 << 10
)

// generation is the making of an input. Its phase's times count from began.
type generation struct {
	began    time.Time
	phase    resultfile.Phase
	checksum gensort.Checksum
}

func (g *group) generate(ctx context.Context, d dataset) (*generation, error) {
	g.generated.Store(0)
	g.display.Phase(resultfile.Generate, d.bytes)
	made := &generation{began: time.Now()}
	made.phase = resultfile.Phase{Name: resultfile.Generate, Workers: make([]resultfile.WorkerPhase, len(g.workers))}
	var mu sync.Mutex
	return made, g.cluster.Each(ctx, g.workers, func(ctx context.Context, w *launch.Worker) error {
		request := generateRequest{
			Dirs: w.Data.Join(d.id.name()), Kind: d.kind, Records: d.records(), RecordSize: int64(d.recordSize),
			Share: w.InJob, Budget: w.Budget, Cold: !g.Warm, ModTime: made.began.Truncate(time.Second),
		}
		if g.Store != "" {
			request.Dirs = []string{g.inStore(d.id.name())}
		}
		answer, err := generateMethod.Call(ctx, w.Agent, request)
		if err == nil && g.Store == "" {
			g.made[w.Agent].inputs[d.id] = request
		}
		mu.Lock()
		defer mu.Unlock()
		phase, i := &made.phase, w.InJob.Index
		made.checksum, phase.Seconds = made.checksum.Add(answer.Checksum), time.Since(made.began).Seconds()
		phase.Add(answer.Work)
		phase.Workers[i] = resultfile.WorkerPhase{Worker: i, End: phase.Seconds, Work: answer.Work}
		return err
	})
}

// addTo puts the phase before the start of a trial's clock.
func (g *generation) addTo(trial *resultfile.Trial, clockStart time.Time) {
	phase := g.phase
	phase.Start = g.began.Sub(clockStart).Seconds()
	// A job that failed early has no workers to refer to.
	phase.Workers = slices.Clone(phase.Workers[:min(len(phase.Workers), len(trial.Workers))])
	for i := range phase.Workers {
		phase.Workers[i].Start, phase.Workers[i].End = phase.Start, phase.Start+phase.Workers[i].End
	}
	trial.Phases = slices.Insert(trial.Phases, 0, phase)
}

type generateRequest struct {
	Dirs       []string
	Kind       gensort.Kind
	Records    int64 // of the whole job
	RecordSize int64
	Share      launch.Share
	Budget     mem.Budget
	Cold       bool
	// ModTime is the files'. It lets the master take them for the same if they are made Again.
	ModTime time.Time
	Again   bool
}

type generated struct {
	Checksum gensort.Checksum
	Work     resultfile.Work
}

// partName is the name of a generated input's file. In name order they are the whole input.
func partName(index int) string { return fmt.Sprintf("part-%06d", index) }

// generator makes one worker's share of an input.
type generator struct {
	generateRequest
	files    disk.FS
	writers  int           // of each file
	threads  chan struct{} // held while records are computed
	progress *atomic.Int64

	mu       sync.Mutex
	checksum gensort.Checksum
}

// margin is the room, in whole pages, for the record that an end of a piece cuts.
func (g *generator) margin() int64 {
	return disk.AlignUp(g.RecordSize)
}

func (g *generator) pieceBuffer() int { return int(generatedPiece + 2*g.margin()) }

// generate writes a file of the same size in each directory, all at once. Records are numbered across the job, so
// its input is the same however many workers and directories share it.
func (a *agent) generate(ctx context.Context, request generateRequest) (generated, error) {
	before, dirs, threads := meter.Process(), request.Dirs, request.Budget.UsableThreads()
	g := &generator{generateRequest: request, threads: make(chan struct{}, threads), progress: &a.Progress}
	if g.Again {
		g.progress = &atomic.Int64{} // it is no part of the phase that is shown
	}
	g.files = disk.FS{Cold: g.Cold, Disks: &a.Disks}
	buffers := max(int(g.Budget.Work())/g.pieceBuffer(), 1)
	g.writers = max(min(max(writesPerDisk, 2*threads/len(dirs)), buffers/len(dirs)), 1)
	first, end := parallel.Share(g.Records, g.Share.Of, g.Share.Index)
	var err error
	if location.IsObject(dirs[0]) {
		g.checksum, err = a.generateObjects(ctx, request, first, end)
	} else {
		err = parallel.Each(ctx, buffers, len(dirs), func(_, i int) error {
			lo, hi := parallel.Share(end-first, len(dirs), i)
			return g.writeFile(ctx, filepath.Join(dirs[i], partName(g.Share.Index*len(dirs)+i)), first+lo, hi-lo)
		})
	}
	bytes, cpu := (end-first)*g.RecordSize, meter.Process().CPUSeconds-before.CPUSeconds
	return generated{g.checksum, resultfile.Work{Bytes: bytes, WriteBytes: bytes, CPUSeconds: cpu}}, err
}

// writeFile leaves no dirty page, whose write-back would count against a trial. Each writer waits until its piece is
// on the disk, so the last sync is short, and so is the removal after an interruption.
func (g *generator) writeFile(ctx context.Context, path string, first, records int64) (err error) {
	// An agent that was lost may have begun it.
	if err := errors.Join(makeDir(g.files, filepath.Dir(path)), g.files.Remove(path)); err != nil {
		return err
	}
	file, err := g.files.Create(path)
	if err != nil {
		return err
	}
	size := records * g.RecordSize
	pieces := int(parallel.DivideUp(size, generatedPiece))
	buffers, err := mem.Alloc(min(g.writers, pieces) * g.pieceBuffer())
	defer func() { err = errors.Join(err, file.Close(), mem.Free(buffers)) }()
	if err := errors.Join(err, file.Reserve(0, size)); err != nil {
		return err
	}
	err = parallel.Each(ctx, g.writers, pieces, func(writer, index int) error {
		offset := int64(index) * generatedPiece
		piece, err := g.fill(buffers[writer*g.pieceBuffer():], first, offset, min(generatedPiece, size-offset))
		if err == nil {
			err = file.WriteAt(piece, offset)
		}
		if err != nil {
			return err
		}
		defer g.progress.Add(int64(len(piece)))
		return file.WriteBack(offset, int64(len(piece)), true)
	})
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), os.Chtimes(path, g.ModTime, g.ModTime))
}

// fill returns, at an aligned address in buffer, a range of the file whose first record has the given number. The
// checksum gets the records that start in the range.
func (g *generator) fill(buffer []byte, first, offset, length int64) ([]byte, error) {
	g.threads <- struct{}{}
	defer func() { <-g.threads }()
	cut := offset % g.RecordSize
	count := parallel.DivideUp(cut+length, g.RecordSize)
	number := gensort.Number{Lo: uint64(first + offset/g.RecordSize)}
	var sum gensort.Checksum
	size := int(g.RecordSize)
	cached := max(cachedBytes/size, 1)
	whole := buffer[g.margin()-cut:][:count*g.RecordSize]
	for records := range slices.Chunk(whole, cached*size) {
		if err := gensort.FillSized(records, g.Kind, size, number); err != nil {
			return nil, err
		}
		if cut > 0 {
			records, cut = records[g.RecordSize:], 0
		}
		number, sum = number.Add(uint64(cached)), sum.Add(gensort.Sum(records, size))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.checksum = g.checksum.Add(sum)
	return buffer[g.margin():][:length], nil
}
