// Package parts writes one host's files of a generated input, on all its disks at once.
package parts

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// pieceBytes is the page cache's largest unit. Files that are written in such pieces are quickest to map.
	pieceBytes = 2 << 20
	// writesPerDisk keep an NVMe drive busy, while the buffers of other writes are being filled.
	writesPerDisk = 8
	// Records are made cachedBytes at a time, so that their checksum finds them in the processor's cache.
	cachedBytes = 100 << 10
	// An object has at most objectBytes. Up to objectsAtOnce of them are written at a time.
	objectBytes   = 16e9
	objectsAtOnce = 16
)

// Naming is that of the files of a generated input. In name order, the files are the whole input.
var Naming = output.Naming{Prefix: "part-", Digits: 6}

// Part is a file or an object, and the records that it holds.
type Part struct {
	Path    string
	First   gensort.Number
	Records int64
}

// ObjectsFor returns among how many objects a host divides so many bytes.
func ObjectsFor(bytes int64) int { return int(float64(bytes)/objectBytes) + 1 }

// Request asks for some files, or for some objects.
type Request struct {
	Parts      []Part
	Kind       gensort.Kind
	RecordSize int64
	Budget     mem.Budget
	// The other fields are for files only. A zero ModTime leaves the time of writing.
	Cold    bool
	Mode    fs.FileMode
	ModTime time.Time
}

type generator struct {
	Request
	files    disk.FS
	writers  int           // of each file
	threads  chan struct{} // held while records are computed
	progress *atomic.Int64

	mu       sync.Mutex
	checksum gensort.Checksum
}

// margin is the room on either side of a piece, in whole pages, for a record that the piece's edge cuts.
func (g *generator) margin() int64 { return disk.AlignUp(g.RecordSize) }

func (g *generator) pieceBuffer() int { return int(pieceBytes + 2*g.margin()) }

// Write writes the parts durably, in place of any that have their paths, and returns the checksum of their records.
// It adds the bytes that it has written to progress.
func Write(ctx context.Context, r Request, disks *disk.Disks, progress *atomic.Int64) (gensort.Checksum, error) {
	g := &generator{Request: r, threads: make(chan struct{}, r.Budget.UsableThreads()), progress: progress}
	g.files = disk.FS{Cold: r.Cold, Disks: disks}
	var err error
	switch {
	case len(r.Parts) == 0:
	case location.IsObject(r.Parts[0].Path):
		err = g.writeObjects(ctx)
	default:
		err = g.writeFiles(ctx)
	}
	return g.checksum, err
}

// writeFiles writes one file at a time in each directory, and in all directories at once.
func (g *generator) writeFiles(ctx context.Context) error {
	byDir := map[string][]Part{}
	for _, part := range g.Parts {
		dir := filepath.Dir(part.Path)
		byDir[dir] = append(byDir[dir], part)
	}
	queues := slices.Collect(maps.Values(byDir))
	buffers := max(int(g.Budget.Work())/g.pieceBuffer(), 1)
	g.writers = max(min(max(writesPerDisk, 2*cap(g.threads)/len(queues)), buffers/len(queues)), 1)
	return parallel.Each(ctx, buffers, len(queues), func(_, i int) error {
		for _, part := range queues[i] {
			if err := g.writeFile(ctx, part); err != nil {
				return err
			}
		}
		return nil
	})
}

func (g *generator) writeObjects(ctx context.Context) error {
	memory := g.Budget.Work() / 2
	atOnce := int(max(min(int64(min(len(g.Parts), objectsAtOnce)), memory/output.UploadMemory(0, 0)), 1))
	return parallel.Each(ctx, atOnce, len(g.Parts), func(_, i int) error {
		part := g.Parts[i]
		options := gensort.GenerateOptions{
			Kind: g.Kind, Begin: part.First, Count: part.Records, RecordSize: int(g.RecordSize),
			Threads: max(cap(g.threads)/atOnce, 1), Progress: func(bytes int64) { g.progress.Add(bytes) },
		}
		draft := output.DraftOptions{Replace: true, Size: part.Records * g.RecordSize, Memory: memory / int64(atOnce)}
		var sum gensort.Checksum
		err := output.Publish(disk.FS{}.Until(ctx), part.Path, draft, func(w io.Writer) (err error) {
			sum, err = gensort.Generate(ctx, w, options)
			return err
		})
		g.addChecksum(sum)
		return err
	})
}

// writeFile leaves no dirty page, whose write-back would count against a trial. Each writer waits until its piece is
// on the disk, so the last sync is short, and so is the removal after an interruption.
func (g *generator) writeFile(ctx context.Context, part Part) (err error) {
	path := part.Path
	dir := filepath.Dir(path)
	err = g.files.Watch("create", dir, func() error { return os.MkdirAll(dir, 0o777) })
	// An agent that was lost may have begun the file.
	if err := errors.Join(err, g.files.Remove(path)); err != nil {
		return err
	}
	file, err := g.files.CreateWith(path, g.Mode)
	if err != nil {
		return err
	}
	size := part.Records * g.RecordSize
	pieces := int(parallel.DivideUp(size, pieceBytes))
	buffers, err := mem.Alloc(min(g.writers, pieces) * g.pieceBuffer())
	defer func() { err = errors.Join(err, file.Close(), mem.Free(buffers)) }()
	if err := errors.Join(err, file.Reserve(0, size)); err != nil {
		return err
	}
	err = parallel.Each(ctx, g.writers, pieces, func(writer, index int) error {
		offset := int64(index) * pieceBytes
		piece, err := g.fill(buffers[writer*g.pieceBuffer():], part.First, offset, min(pieceBytes, size-offset))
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
func (g *generator) fill(buffer []byte, first gensort.Number, offset, length int64) ([]byte, error) {
	g.threads <- struct{}{}
	defer func() { <-g.threads }()
	cut := offset % g.RecordSize
	count := parallel.DivideUp(cut+length, g.RecordSize)
	number := first.Add(uint64(offset / g.RecordSize))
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
