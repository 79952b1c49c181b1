package hostdata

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
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// generatedPiece is the page cache's largest unit. Files that are written in such pieces are quickest to map.
	generatedPiece = 2 << 20
	// writesPerDisk keep an NVMe drive busy, while the buffers of other writes are being filled.
	writesPerDisk = 8
	// Records are made cachedBytes at a time, so that their checksum finds them in the processor's cache.
	cachedBytes = 100 << 10
)

// GenerateRequest asks for one worker's share of an input.
type GenerateRequest struct {
	Dirs       []string // or one prefix in a store
	Kind       gensort.Kind
	Records    int64 // of the whole job
	RecordSize int64
	Share      call.Share
	Budget     mem.Budget
	Cold       bool
	// ModTime is given to the files, so that the master takes them for the same files if they must be made again.
	ModTime time.Time
	// Again says that the files were lost. Making them again is no part of the phase whose progress is shown.
	Again bool
}

// Generated describes the share that was made.
type Generated struct {
	Checksum gensort.Checksum
	Work     resultfile.Work
}

// PartName names a file of a generated input. In name order, the files are the whole input.
func PartName(index int) string { return fmt.Sprintf("part-%06d", index) }

// generator makes one worker's share of an input.
type generator struct {
	GenerateRequest
	files    disk.FS
	writers  int           // of each file
	threads  chan struct{} // held while records are computed
	progress *atomic.Int64

	mu       sync.Mutex
	checksum gensort.Checksum
}

// margin is the room on either side of a piece, in whole pages, for a record that the piece's edge cuts.
func (g *generator) margin() int64 { return disk.AlignUp(g.RecordSize) }

func (g *generator) pieceBuffer() int { return int(generatedPiece + 2*g.margin()) }

// generate writes a file of the same size in each directory, all at once. Records are numbered across the job, so
// its input is the same however many workers and directories share it.
func (a *Agent) generate(ctx context.Context, request GenerateRequest) (Generated, error) {
	before := meter.Process()
	dirs := request.Dirs
	threads := request.Budget.UsableThreads()
	g := &generator{GenerateRequest: request, threads: make(chan struct{}, threads), progress: a.Progress}
	if g.Again {
		g.progress = &atomic.Int64{}
	}
	g.files = disk.FS{Cold: g.Cold, Disks: a.Disks}
	buffers := max(int(g.Budget.Work())/g.pieceBuffer(), 1)
	g.writers = max(min(max(writesPerDisk, 2*threads/len(dirs)), buffers/len(dirs)), 1)
	first, end := parallel.Share(g.Records, g.Share.Of, g.Share.Index)
	var err error
	if location.IsObject(dirs[0]) {
		prefix := location.Join(dirs[0], PartName(g.Share.Index)+"-")
		a.WillWrite(prefix)
		err = g.writeObjects(ctx, prefix, first, end)
	} else {
		err = parallel.Each(ctx, buffers, len(dirs), func(_, i int) error {
			lo, hi := parallel.Share(end-first, len(dirs), i)
			return g.writeFile(ctx, filepath.Join(dirs[i], PartName(g.Share.Index*len(dirs)+i)), first+lo, hi-lo)
		})
	}
	bytes, cpu := (end-first)*g.RecordSize, meter.Process().CPUSeconds-before.CPUSeconds
	return Generated{g.checksum, resultfile.Work{Bytes: bytes, WriteBytes: bytes, CPUSeconds: cpu}}, err
}

// writeFile leaves no dirty page, whose write-back would count against a trial. Each writer waits until its piece is
// on the disk, so the last sync is short, and so is the removal after an interruption.
func (g *generator) writeFile(ctx context.Context, path string, first, records int64) (err error) {
	dir := filepath.Dir(path)
	err = g.files.Watch("create", dir, func() error { return os.MkdirAll(dir, 0o777) })
	// An agent that was lost may have begun the file.
	if err := errors.Join(err, g.files.Remove(path)); err != nil {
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
			records = records[g.RecordSize:]
			cut = 0
		}
		number = number.Add(uint64(cached))
		sum = sum.Add(gensort.Sum(records, size))
	}
	g.addChecksum(sum)
	return buffer[g.margin():][:length], nil
}

func (g *generator) addChecksum(sum gensort.Checksum) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.checksum = g.checksum.Add(sum)
}
