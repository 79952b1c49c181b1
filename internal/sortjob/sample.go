package sortjob

import (
	"context"
	"slices"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/sampler"
)

const (
	// sampleReaders keeps a disk's queue full of small reads.
	sampleReaders = 16
	// sampleSeed is fixed, so that the same job gets the same partitions.
	sampleSeed = 0x64736f7274
)

func (r *runner) sample(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	draw := sampler.Options{Records: r.Records, Samples: r.Samples, Seed: sampleSeed}
	positions := slices.Collect(sampler.Positions(draw, in.Position, in.Position+sampler.Position(in.Count)))
	keySize := r.layout.KeySize
	keys := make([]byte, len(positions)*keySize)
	offsetOf := func(i int) int64 { return r.bytes(in.First + int64(positions[i]-in.Position)) }
	readers := min(sampleReaders, r.site.Store.OpenFiles())
	err := parallel.Each(ctx, readers, readers, func(_, reader int) error {
		lo, hi := parallel.Share(len(positions), readers, reader)
		return task.Meter.ReadWait.Time(readers, func() error {
			for lo < hi {
				// Each file is opened once, for all of this reader's keys in it.
				file, start, err := r.input.FileAt(offsetOf(lo))
				if err != nil {
					return err
				}
				err = file.Use(r.site.FS, func(f *storage.File) error {
					f.ReadsAreRandom()
					for ; lo < hi && offsetOf(lo) < start+file.Length; lo++ {
						if ctx.Err() != nil {
							return context.Cause(ctx)
						}
						if err := f.ReadAt(keys[lo*keySize:][:keySize], offsetOf(lo)-start+int64(r.layout.KeyOffset)); err != nil {
							return err
						}
					}
					return nil
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	samples := sampler.Points{KeySize: keySize}
	for i, position := range positions {
		samples.Add(keys[i*keySize:][:keySize], position)
	}
	outcome := r.outcome(int64(len(positions)))
	outcome.Data = samples.Packed
	return outcome, err
}
