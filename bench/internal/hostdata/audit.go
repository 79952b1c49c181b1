package hostdata

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// auditedPiece is how much an audit reads at a time.
const auditedPiece = 2 << 20

// AuditRequest asks whether a share of an input is still what was generated.
type AuditRequest struct {
	GenerateRequest
	// FirstKeys has the least key of each part of the output, in order. An empty part has none.
	FirstKeys [][]byte
}

// Audited is what an audit has found.
type Audited struct {
	// Damaged has the directories whose files differ from what was generated.
	Damaged []string
	// Checksums has that of the generated records which belong in each part of the output.
	Checksums []gensort.Checksum
}

func (a *Agent) audit(ctx context.Context, request AuditRequest) (Audited, error) {
	found := Audited{Checksums: make([]gensort.Checksum, len(request.FirstKeys))}
	var mu sync.Mutex
	dirs := request.Dirs
	first, end := parallel.Share(request.Records, request.Share.Of, request.Share.Index)
	err := parallel.Each(ctx, len(dirs), len(dirs), func(_, i int) error {
		lo, hi := parallel.Share(end-first, len(dirs), i)
		sums := make([]gensort.Checksum, len(request.FirstKeys))
		path := filepath.Join(dirs[i], PartName(request.Share.Index*len(dirs)+i))
		isSame, err := request.compare(ctx, disk.FS{Cold: true, Disks: a.Disks}, path, first+lo, hi-lo, sums)
		mu.Lock()
		defer mu.Unlock()
		if !isSame {
			found.Damaged = append(found.Damaged, dirs[i])
		}
		for part, sum := range sums {
			found.Checksums[part] = found.Checksums[part].Add(sum)
		}
		return err
	})
	return found, err
}

// compare reports whether a file holds so many records from a number on, and adds each of them to the sum of its part.
func (r AuditRequest) compare(
	ctx context.Context, files disk.FS, path string, first, records int64, sums []gensort.Checksum,
) (isSame bool, err error) {
	size := int(r.RecordSize)
	step := max(auditedPiece/r.RecordSize, 1)
	// Direct I/O needs the buffer and the file to be aligned alike.
	const page = disk.Align
	stored, err := mem.Alloc(int(step*r.RecordSize + page))
	if err != nil {
		return true, err
	}
	defer func() { err = errors.Join(err, mem.Free(stored)) }()
	file, err := files.Open(path)
	if err != nil {
		return true, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	made := make([]byte, step*r.RecordSize)
	for done := int64(0); done < records && ctx.Err() == nil; done += step {
		offset := done * r.RecordSize
		made = made[:min(step, records-done)*r.RecordSize]
		read := stored[offset%page:][:len(made)]
		err := errors.Join(gensort.FillSized(made, r.Kind, size, gensort.Number{Lo: uint64(first + done)}),
			file.ReadAt(read, offset))
		if err != nil || !bytes.Equal(made, read) {
			return err != nil, err
		}
		for i := 0; i < len(made) && len(sums) > 0; i += size {
			part := r.partOf(made[i:][:size])
			sums[part] = sums[part].Add(gensort.Sum(made[i:][:size], size))
		}
	}
	return true, context.Cause(ctx)
}

// partOf returns the last part whose first key is not above a record's.
func (r AuditRequest) partOf(record []byte) int {
	part, _ := slices.BinarySearchFunc(r.FirstKeys, record, func(key, record []byte) int {
		if bytes.Compare(key, record[:len(key)]) <= 0 {
			return -1
		}
		return 1
	})
	return max(part-1, 0)
}
