package sortjob

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/sampler"
)

const (
	// sampleReaders keeps a disk's queue full of small reads.
	sampleReaders = 64
	// readerGroups is the least number of groups that is worth a reader.
	readerGroups = 16
	// sampleBuffers bounds the readers' buffers together, where keys are wide or far apart.
	sampleBuffers = 4 * record.MaxSize
	// sampleSeed is fixed, so that the same job gets the same partitions.
	sampleSeed = 0x64736f7274
	// groupBytes of neighbouring records cost a disk little more than one.
	groupBytes = 3200
	// In an object store it is the number of requests that costs, and each takes long. So its groups are larger, and
	// there are at most maxObjectGroups of them.
	objectGroupBytes = 64 << 10
	maxObjectGroups  = 1024
	// More of those groups are read at once, as far as each connection has readerMemory.
	maxObjectReaders = 64
	readerMemory     = 4 << 20
)

// sample draws a stretch's share of the job's samples.
func (r *runner) sample(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	task.Exchange.MeasureLink()
	whole := sampler.Options{Records: r.Records, Samples: r.Samples}
	draw := sampler.GroupDraw{
		First: in.Position, Records: in.Count, Samples: whole.Share(in.Position, in.Count), KeySize: r.Layout.KeySize,
		MinGroup: 1, Thinning: r.Thinning, Seed: sampleSeed,
	}
	bytes, _ := r.sampleReads()
	draw.MaxGroup = max(bytes/r.Layout.Size, 1)
	if r.host.FromStore {
		draw.MinGroup = max(min(parallel.DivideUp(draw.Samples, maxObjectGroups), draw.MaxGroup), 1)
	}
	points, err := draw.Take(ctx, func(groups []sampler.Group, keys []byte) error {
		return r.readKeys(ctx, task, in, groups, keys)
	})
	outcome := r.outcome(int64(draw.Samples))
	outcome.Data = points.Packed
	return outcome, err
}

// sampleReads returns the most bytes in a group of samples, and how many groups are read at once.
func (r *runner) sampleReads() (bytes, readers int) {
	if r.host.FromStore {
		return objectGroupBytes, int(min(r.host.Memory/readerMemory, maxObjectReaders))
	}
	return groupBytes, sampleReaders
}

// readKeys puts the comparable keys of the groups into keys, end to end.
func (r *runner) readKeys(ctx context.Context, task *job.Task, in stretch, groups []sampler.Group, keys []byte) error {
	layout := r.Layout
	from, to, trimmed := r.keys.Trim()
	bytes, readers := r.sampleReads()
	bufferSize := max(bytes, to-from)
	if !r.host.FromStore {
		readers = min(readers, parallel.DivideUp(len(groups), readerGroups))
	}
	readers = min(readers, disk.OpenFiles(), sampleBuffers/bufferSize)
	return parallel.Each(ctx, readers, readers, func(_, reader int) error {
		lo, hi := parallel.Share(len(groups), readers, reader)
		input := r.input.NewRandomReader(ctx)
		buffer := make([]byte, bufferSize)
		err := r.site.FS.Timed(&task.Meter.ReadWait, readers, func() error {
			for _, g := range groups[lo:hi] {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				// The read goes from the first key to the last.
				read := buffer[:(g.Hi-g.Lo-1)*layout.Size+to-from]
				if err := input.ReadAt(read, r.Bytes(in.First+g.First)+int64(from)); err != nil {
					return err
				}
				into := keys[g.Lo*layout.KeySize:][:0]
				for i := range g.Hi - g.Lo {
					into = trimmed.Append(into, read[i*layout.Size:])
				}
			}
			return nil
		})
		return errors.Join(err, input.Close())
	})
}
