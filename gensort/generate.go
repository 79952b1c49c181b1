package gensort

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
)

const (
	// writeSize cuts the output at multiples of the page cache's largest unit, not between records.
	writeSize = 2 << 20
	// cachedBytes is how much a first pass may touch, for a second pass to find it in the first-level cache.
	cachedBytes = 128 * RecordSize
	// uploadMemory is for the parts of all the objects that are written at once.
	uploadMemory = 256 << 20
)

// GenerateOptions says which records to generate.
type GenerateOptions struct {
	Kind    Kind
	Begin   Number // the number of the first record
	Count   int64  // how many records
	Threads int    // at most this many generate; 0 means every usable core

	// RecordSize is from 1 byte to 1 MiB; 0 means 100. The key is the first ten bytes, or all of a shorter
	// record. Binary and Skew records are cut, or extended by random bytes. ASCII and ASCIISkew records keep
	// their key and their CR LF, so they need 12 bytes. TeraGen has no other size.
	RecordSize int

	// NoReplace makes [GenerateFile] fail, rather than replace a file.
	NoReplace bool

	// Progress, if set, is called with the size of each write, by one goroutine at a time.
	Progress func(bytes int64)
}

func (o GenerateOptions) size() int    { return cmp.Or(o.RecordSize, RecordSize) }
func (o GenerateOptions) bytes() int64 { return o.Count * int64(o.size()) }

// Check returns the error with which [Generate] would refuse the options.
func (o GenerateOptions) Check() error {
	if err := o.Kind.check(o.size()); err != nil {
		return err
	}
	if maxCount := (math.MaxInt64 - 2*writeSize) / int64(o.size()); o.Count < 0 || o.Count > maxCount {
		return fmt.Errorf("record count %d is not between 0 and %d", o.Count, maxCount)
	}
	return o.Kind.checkNumbers(o.size(), o.Begin, o.Count)
}

// span is a range of the output's bytes, and the records that it touches.
type span struct {
	offset, size int64
	records      []byte
	checksum     Checksum // of the records that start in the span
}

func (s *span) generate(kind Kind, size int, begin Number) {
	number := begin.Add(uint64(s.offset / int64(size)))
	skipped := int(s.offset % int64(size))
	length := (skipped + int(s.size) + size - 1) / size * size
	if cap(s.records) < length {
		s.records = make([]byte, int(s.size)+2*size)
	}
	s.records = s.records[:length]
	s.checksum = Checksum{}
	for piece := range slices.Chunk(s.records, max(1, 8*cachedBytes/size)*size) {
		fillSized(piece, kind, size, uint128(number))
		number = number.Add(uint64(len(piece) / size))
		if skipped != 0 {
			piece = piece[size:] // The span before has counted the record that both share.
			skipped = 0
		}
		s.checksum = s.checksum.Add(Sum(piece, size))
	}
}

// Generate writes records to w and returns their checksum. Cancelling ctx does not interrupt a
// Write that is blocked.
func Generate(ctx context.Context, w io.Writer, opts GenerateOptions) (Checksum, error) {
	if err := opts.Check(); err != nil {
		return Checksum{}, err
	}
	var checksum Checksum
	var offset int64
	err := pipeline[span]{
		start: func(s *span) (bool, error) {
			s.offset = offset
			s.size = min(writeSize, opts.bytes()-offset)
			offset += s.size
			return s.size > 0, nil
		},
		work: func(s *span) error {
			s.generate(opts.Kind, opts.size(), opts.Begin)
			return nil
		},
		// One writer is as fast as many: buffered writes to a file take turns on its lock.
		finish: func(s *span) error {
			if _, err := w.Write(s.records[s.offset%int64(opts.size()):][:s.size]); err != nil {
				return err
			}
			checksum = checksum.Add(s.checksum)
			if opts.Progress != nil {
				opts.Progress(s.size)
			}
			return nil
		},
	}.run(ctx, usableThreads(opts.Threads))
	if err != nil {
		return Checksum{}, err
	}
	return checksum, nil
}

// GenerateFile writes records to a regular file and returns their checksum. It refuses at once if
// the disk is too small. The file appears, or replaces an older one, only when it is whole;
// it is not synced to the disk. Missing parent directories are made.
func GenerateFile(ctx context.Context, path string, opts GenerateOptions) (Checksum, error) {
	return generateFile(ctx, path, opts, uploadMemory, output.Stage{})
}

func generateFile(
	ctx context.Context, path string, opts GenerateOptions, memory int64, stage output.Stage,
) (checksum Checksum, _ error) {
	if err := opts.Check(); err != nil {
		return Checksum{}, err
	}
	draft := output.DraftOptions{
		Replace: !opts.NoReplace, SpareReadOnly: true, Parents: true, Size: opts.bytes(), Memory: memory, Stage: stage,
	}
	err := output.Publish(disk.FS{}.Until(ctx), path, draft, func(w io.Writer) (err error) {
		checksum, err = Generate(ctx, w, opts)
		return err
	})
	if err != nil {
		return Checksum{}, err
	}
	return checksum, nil
}

var partNaming = output.Naming{Prefix: "part-", Digits: 6}

// GenerateDir fills a new or empty directory with files part-000000, part-000001, ... of nearly
// equal size, whose concatenation is what Generate writes. They appear only when all are whole.
func GenerateDir(ctx context.Context, dir string, files int, opts GenerateOptions) (Checksum, error) {
	if err := opts.Check(); err != nil {
		return Checksum{}, err
	}
	if files < 1 || files > input.MaxFiles {
		return Checksum{}, fmt.Errorf("file count %d is not between 1 and %d", files, input.MaxFiles)
	}
	var checksum Checksum
	err := output.FillDir(disk.FS{}.Until(ctx), dir, opts.bytes(), partNaming, func(stage output.Stage) (err error) {
		checksum, err = generateParts(ctx, stage, files, opts)
		return err
	})
	if err != nil {
		return Checksum{}, err
	}
	return checksum, nil
}

// generateParts writes several files at once, since the kernel locks each file separately.
func generateParts(
	ctx context.Context, stage output.Stage, files int, opts GenerateOptions,
) (checksum Checksum, _ error) {
	var mu sync.Mutex
	part := opts
	part.Progress = oneAtATime(opts.Progress)
	threads := usableThreads(opts.Threads)
	part.Threads = max(1, threads/files)
	group, groupCtx := errgroup.WithContext(ctx)
	if location.IsObject(stage.Path) {
		part.NoReplace = true // The prefix was empty, so an object with the key is another program's.
		// An upload takes a few round trips, however small the object is.
		threads = max(threads, storePattern.minReaders/2)
	}
	group.SetLimit(threads)
	for i := 0; i < files && groupCtx.Err() == nil; i++ {
		part.Count = opts.Count / int64(files)
		if int64(i) < opts.Count%int64(files) {
			part.Count++
		}
		this := part
		group.Go(func() error {
			path := location.Join(stage.Path, partNaming.Name(i))
			sum, err := generateFile(groupCtx, path, this, uploadMemory/int64(min(threads, files)), stage)
			mu.Lock()
			defer mu.Unlock()
			checksum = checksum.Add(sum)
			return err
		})
		part.Begin = part.Begin.Add(uint64(part.Count))
	}
	if err := group.Wait(); err != nil {
		return Checksum{}, err
	}
	return checksum, context.Cause(ctx)
}
