package hostdata

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/generation/parts"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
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
func PartName(index int) string { return parts.Naming.Name(index) }

// generate writes a file of the same size in each directory, all at once. Records are numbered across the job, so
// its input is the same however many workers and directories share it.
func (a *Agent) generate(ctx context.Context, r GenerateRequest) (Generated, error) {
	before := meter.Process()
	first, end := parallel.Share(r.Records, r.Share.Of, r.Share.Index)
	bytes := (end - first) * r.RecordSize
	count := len(r.Dirs)
	pathOf := func(i int) string { return filepath.Join(r.Dirs[i], PartName(r.Share.Index*len(r.Dirs)+i)) }
	if location.IsObject(r.Dirs[0]) {
		prefix := location.Join(r.Dirs[0], PartName(r.Share.Index)+"-")
		a.WillWrite(prefix)
		count = parts.ObjectsFor(bytes)
		pathOf = func(i int) string { return fmt.Sprintf("%s%06d", prefix, i) }
	}
	request := parts.Request{
		Kind: r.Kind, RecordSize: r.RecordSize, Budget: r.Budget, Cold: r.Cold,
		Mode: disk.PrivateFile, ModTime: r.ModTime,
	}
	for i := range count {
		lo, hi := parallel.Share(end-first, count, i)
		number := gensort.Number{Lo: uint64(first + lo)}
		request.Parts = append(request.Parts, parts.Part{Path: pathOf(i), First: number, Records: hi - lo})
	}
	progress := a.Progress
	if r.Again {
		progress = &atomic.Int64{}
	}
	checksum, err := parts.Write(ctx, request, a.Disks, progress)
	cpu := meter.Process().CPUSeconds - before.CPUSeconds
	return Generated{checksum, resultfile.Work{Bytes: bytes, WriteBytes: bytes, CPUSeconds: cpu}}, err
}
