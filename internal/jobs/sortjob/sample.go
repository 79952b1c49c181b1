package sortjob

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/sampler"
)

const (
	// sampleReaders keeps a disk's queue full of small reads.
	sampleReaders = 16
	// sampleBuffers bounds the readers' buffers together, where keys are wide or far apart.
	sampleBuffers = 4 * record.MaxSize
	// sampleSeed is fixed, so that the same job gets the same partitions.
	sampleSeed = 0x64736f7274
	// groupBytes of neighbouring records cost a disk little more than one.
	groupBytes = 3200
	// For a store it is the number of requests that costs, and they take long. So groups are larger, never more than
	// maxObjectGroups, and more of them are read at once if each connection has readerMemory.
	objectGroupBytes, maxObjectGroups = 64 << 10, 1024
	maxObjectReaders, readerMemory    = 64, 4 << 20
	// minGroups is enough to tell whether neighbours are alike.
	minGroups = 64
)

// group is neighbouring records that are sampled with one read.
type group struct {
	first int64 // in the task's stretch
	// Its keys are those from lo up to hi among the samples.
	lo, hi int
}

// sample draws a stretch's share of the job's samples. It takes them in groups, which is as good as one
// by one unless neighbours have like keys. If they have, it draws again in smaller groups.
func (r *runner) sample(ctx context.Context, task *job.Task, in stretch) (job.Outcome, error) {
	n := r.samplesBefore(int64(in.Position)+in.Count) - r.samplesBefore(int64(in.Position))
	bytes, least, _ := r.sampleReads(n)
	for size := max(min(bytes/r.Layout.Size, n/minGroups), least); ; {
		groups := drawGroups(in, n, size)
		keys, err := r.readKeys(ctx, task, in, groups, n)
		if err != nil {
			return job.Outcome{}, err
		}
		order, err := keyOrder(ctx, keys, r.Layout.KeySize)
		if err != nil {
			return job.Outcome{}, err
		}
		excess := excessError(order, groups)
		if size == least || excess <= 2 {
			outcome := r.outcome(int64(n))
			outcome.Data = r.thin(in, groups, keys, order).Packed
			return outcome, nil
		}
		size = max(int(float64(size)/(excess*excess)), least)
	}
}

// sampleReads returns the most bytes in a group, the fewest records, and how many groups are read at once.
func (r *runner) sampleReads(samples int) (bytes, least, readers int) {
	if !r.host.FromStore {
		return groupBytes, 1, sampleReaders
	}
	least = max(min(parallel.DivideUp(samples, maxObjectGroups), objectGroupBytes/r.Layout.Size), 1)
	return objectGroupBytes, least, int(min(r.host.Memory/readerMemory, maxObjectReaders))
}

// samplesBefore returns how many of the job's samples come from records before a position.
func (r *runner) samplesBefore(position int64) int {
	if position <= 0 || position >= r.Records {
		return int(min(max(position, 0), int64(r.Samples)))
	}
	hi, lo := bits.Mul64(uint64(position), uint64(r.Samples))
	n, _ := bits.Div64(hi, lo, uint64(r.Records))
	return int(n)
}

// drawGroups spreads n samples evenly over a stretch, in groups of at most size.
func drawGroups(in stretch, n, size int) []group {
	places := in.Count / int64(size)
	if int64(parallel.DivideUp(n, size)) > places { // nearly every record is a sample
		size, places = 1, in.Count
	}
	groups := make([]group, 0, parallel.DivideUp(n, size))
	draw := sampler.Options{Records: places, Samples: cap(groups), Seed: sampleSeed + uint64(in.Position)}
	for place := range sampler.Positions(draw, 0, sampler.Position(places)) {
		lo, hi := parallel.Share(n, cap(groups), len(groups))
		groups = append(groups, group{first: int64(place) * int64(size), lo: lo, hi: hi})
	}
	return groups
}

// readKeys returns the comparable keys of the groups, end to end.
func (r *runner) readKeys(ctx context.Context, task *job.Task, in stretch, groups []group, n int) ([]byte, error) {
	layout := r.Layout
	keys := make([]byte, n*layout.KeySize)
	from, to, trimmed := r.keys.Trim()
	bytes, _, readers := r.sampleReads(n)
	bufferSize := max(bytes, to-from)
	readers = min(readers, disk.OpenFiles(), sampleBuffers/bufferSize)
	return keys, parallel.Each(ctx, readers, readers, func(_, reader int) error {
		lo, hi := parallel.Share(len(groups), readers, reader)
		input, buffer := r.input.NewRandomReader(ctx), make([]byte, bufferSize)
		err := task.Meter.ReadWait.Time(readers, func() error {
			for _, g := range groups[lo:hi] {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				// The read runs from the first key to the last.
				read := buffer[:(g.hi-g.lo-1)*layout.Size+to-from]
				if err := input.ReadAt(read, r.Bytes(in.First+g.first)+int64(from)); err != nil {
					return err
				}
				into := keys[g.lo*layout.KeySize:][:0]
				for i := range g.hi - g.lo {
					into = trimmed.Append(into, read[i*layout.Size:])
				}
			}
			return nil
		})
		return errors.Join(err, input.Close())
	})
}

// keyOrder returns the indexes of the keys, sorted by key.
func keyOrder(ctx context.Context, keys []byte, keySize int) ([]int, error) {
	sorted, err := record.Sort(ctx, keys, record.Layout{Size: keySize, KeySize: keySize}, 1)
	if err != nil {
		return nil, err
	}
	order := make([]int, sorted.Len())
	for rank := range order {
		order[rank] = sorted.Index(rank)
	}
	return order, sorted.Close()
}

// groupOf returns the index of the group that has a sample.
func groupOf(groups []group, sample int) int {
	return sort.Search(len(groups), func(i int) bool { return groups[i].hi > sample })
}

// excessError returns how many times further apart the keys of the odd and of the even groups lie than
// independent samples would on average. The distance is Kolmogorov's: the widest gap between their shares
// of keys below any one key.
func excessError(order []int, groups []group) float64 {
	var sizes, below [2]float64
	for i, g := range groups {
		sizes[i%2] += float64(g.hi - g.lo)
	}
	var widest float64
	for _, sample := range order {
		below[groupOf(groups, sample)%2]++
		widest = max(widest, math.Abs(below[0]/sizes[0]-below[1]/sizes[1]))
	}
	const meanDistance = 1.74 // times one over the root of the number of keys
	return widest * math.Sqrt(float64(len(order))) / meanDistance
}

// thin returns the samples for the master, in the order of the input. Each task starts at a rank of its own,
// so that their errors cancel.
func (r *runner) thin(in stretch, groups []group, keys []byte, order []int) sampler.Points {
	var kept []int
	step := max(r.Thinning, 1)
	for rank := rand.New(rand.NewPCG(sampleSeed, uint64(in.Position))).IntN(step); rank < len(order); rank += step {
		kept = append(kept, order[rank])
	}
	slices.Sort(kept)
	points := sampler.Points{KeySize: r.Layout.KeySize}
	for _, sample := range kept {
		g := groups[groupOf(groups, sample)]
		position := in.Position + sampler.Position(g.first+int64(sample-g.lo))
		points.Add(keys[sample*points.KeySize:][:points.KeySize], position)
	}
	return points
}
