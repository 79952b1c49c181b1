package record

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// maxDigitBits keeps a pass's write streams within the L2 cache.
	maxDigitBits = 11
	// bucketBits is the log of the bucket size that a scatter aims for.
	bucketBits = 14
	// stepEntries is the work between two looks at the context.
	stepEntries = 1 << 16
	// sampleEntries nearly always show the top bit that varies in a span, which saves a scan of it.
	sampleEntries = 256
	// maxLevels bounds the recursion. Only long keys that part one at a time get there, and
	// they fall back on comparisons.
	maxLevels = 48
)

// radixSort sorts most significant digit first, scattering entries back and forth between two
// arrays until a bucket fits the cache. Each digit starts at the highest bit that varies in its
// span, so shared prefixes cost one scan rather than one pass per digit.
type radixSort struct {
	keyReader
	final, spare []entry
	// crowd is the size from which a bucket is worth all threads rather than one.
	crowd int
}

// span is a range of entries whose keys agree before depth. They are in input order.
type span struct {
	lo, hi  int
	inSpare bool
	depth   int
	level   int
}

func (s *radixSort) run(ctx context.Context, threads int) error {
	n := len(s.final)
	threads = min(threads, n/stepEntries+1)
	s.crowd = max(n/(4*threads), 2*stepEntries)
	err := inSteps(ctx, threads, n, func(lo, hi int) { s.extract(s.spare[lo:hi], lo) })
	if err != nil {
		return err
	}
	team := make([]cacheSort, threads)
	for i := range team {
		team[i].keyReader = s.keyReader
	}
	return parallel.Each(ctx, 1, 1, func(_, _ int) error { return s.sort(ctx, team, span{hi: n, inSpare: true}) })
}

// sort leaves the span in order in s.final, using one thread per member of the team.
func (s *radixSort) sort(ctx context.Context, team []cacheSort, sp span) error {
	from, to := s.final[sp.lo:sp.hi], s.spare[sp.lo:sp.hi]
	if sp.inSpare {
		from, to = to, from
	}
	var varying uint64
	switch {
	case len(from) <= cacheEntries:
		team[0].sort(from, sp.depth, sp.level)
	case sp.level >= maxLevels:
		s.compareSort(from, sp.depth)
	default:
		var err error
		if varying, sp.depth, err = s.skipShared(ctx, len(team), from, sp.depth); err != nil {
			return err
		}
	}
	if varying != 0 {
		ends, err := s.scatter(ctx, len(team), from, to, varying, sp.level)
		if err != nil {
			return err
		}
		return s.sortBuckets(ctx, team, sp, ends)
	}
	if !sp.inSpare {
		return nil
	}
	return inSteps(ctx, len(team), len(from), func(lo, hi int) { copy(to[lo:hi], from[lo:hi]) })
}

// skipShared slides the windows of entries on until they differ. It returns some of the bits that vary
// and the windows' depth, or no bits if all the keys are equal.
func (s *radixSort) skipShared(ctx context.Context, threads int, entries []entry, depth int) (uint64, int, error) {
	var sample [sampleEntries]entry
	for i := range sample {
		sample[i] = entries[i*(len(entries)/sampleEntries)]
	}
	if varying := s.varying(sample[:], entries[len(entries)-1]); varying != 0 {
		return varying, depth, nil
	}
	for reload := false; depth < s.layout.KeySize; depth, reload = s.deeper(depth), true {
		if reload {
			s.reload(entries[:1], depth)
		}
		like := entries[0]
		var varying atomic.Uint64
		err := inSteps(ctx, threads, len(entries), func(lo, hi int) {
			if reload {
				s.reload(entries[lo:hi], depth)
			}
			varying.Or(s.varying(entries[lo:hi], like))
		})
		if err != nil || varying.Load() != 0 {
			return varying.Load(), depth, err
		}
	}
	return 0, depth, nil
}

// scatter moves entries into buckets by their top varying bits, and returns where each bucket ends.
func (s *radixSort) scatter(
	ctx context.Context, threads int, from, to []entry, varying uint64, level int,
) ([]uint32, error) {
	width := min(max(bits.Len(uint(len(from)))-bucketBits, 8), maxDigitBits)
	if level > 0 && len(from) >= s.crowd {
		width = maxDigitBits // the keys are skewed, so fewer passes count for more than full buckets
	}
	d := digit{shift: uint(max(bits.Len64(varying)-width, s.indexBits)), mask: 1<<width - 1}
	// Parts outnumber threads on large spans, so that a cancellation is seen soon.
	parts := make([]histogram, max(threads, len(from)>>24))
	part := func(i int) []entry {
		lo, hi := parallel.Share(len(from), len(parts), i)
		return from[lo:hi]
	}
	var differ atomic.Uint64
	err := parallel.Each(ctx, threads, len(parts), func(_, i int) error {
		differ.Or(parts[i].count(part(i), d, from[0]))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if bits.Len64(differ.Load()) > bits.Len64(varying) {
		return s.scatter(ctx, threads, from, to, differ.Load(), level) // the sample missed a higher bit
	}
	var next uint32
	for bucket := range d.mask + 1 {
		for i := range parts {
			parts[i][bucket], next = next, next+parts[i][bucket]
		}
	}
	err = parallel.Each(ctx, threads, len(parts), func(_, i int) error {
		spread(&parts[i], to, part(i), d)
		return nil
	})
	return parts[len(parts)-1][:d.mask+1], err
}

// sortBuckets gives each small bucket of a scattered span to one thread, and then each crowded one to all.
func (s *radixSort) sortBuckets(ctx context.Context, team []cacheSort, parent span, ends []uint32) error {
	var small, crowded []span
	lo := parent.lo
	for _, end := range ends {
		bucket := span{lo, parent.lo + int(end), !parent.inSpare, parent.depth, parent.level + 1}
		if bucket.hi-lo >= s.crowd {
			crowded = append(crowded, bucket)
		} else if bucket.hi > lo {
			small = append(small, bucket)
		}
		lo = bucket.hi
	}
	err := parallel.Each(ctx, len(team), len(small), func(thread, i int) error {
		return s.sort(ctx, team[thread:thread+1], small[i])
	})
	for i := 0; i < len(crowded) && err == nil; i++ {
		err = s.sort(ctx, team, crowded[i])
	}
	return err
}

func inSteps(ctx context.Context, threads, n int, do func(lo, hi int)) error {
	return parallel.Each(ctx, threads, (n+stepEntries-1)/stepEntries, func(_, step int) error {
		do(step*stepEntries, min((step+1)*stepEntries, n))
		return nil
	})
}
