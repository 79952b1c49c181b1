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
	// scanBytes of records fit the L2 cache.
	scanBytes = 128 << 10
	// threadEntries is the least that is worth a thread of its own.
	threadEntries = 1 << 13
	// piecesPerThread evens out the threads' work.
	piecesPerThread = 4
	// A bucket that holds 1/skewedParts of all entries shows that the keys are skewed.
	skewedParts = 8
	// sampleEntries nearly always show the top bit that varies in a span, which saves a scan of it.
	sampleEntries = 256
	// maxLevels bounds the recursion. It is reached only by long keys of which each level splits off very few, and
	// those are then sorted by comparisons.
	maxLevels = 48
)

// radixSort sorts most significant digit first, scattering entries back and forth between two
// arrays until a bucket fits the cache. Each digit starts at the highest bit that varies in its
// span, so shared prefixes cost one scan rather than one pass per digit.
type radixSort struct {
	keyReader
	final, spare []entry
	// large is the size from which a bucket is split among threads.
	large int
	// idle holds a cacheSort for each thread that is not at work. A goroutine must take one before it works on entries.
	// So any number of large buckets can be under way without exceeding the threads.
	idle chan *cacheSort
}

// span is a range of entries whose keys agree before depth. They are in input order.
type span struct {
	lo, hi  int
	inSpare bool
	depth   int
	level   int
}

func (s *radixSort) run(ctx context.Context, threads int, scan func([]byte, int64)) error {
	n := len(s.final)
	threads = max(min(threads, n/threadEntries), 1)
	s.large = max(n/(piecesPerThread*threads), cacheEntries+1)
	s.idle = make(chan *cacheSort, threads)
	for range threads {
		s.idle <- &cacheSort{keyReader: s.keyReader}
	}
	all := team{threads: threads, idle: s.idle}
	size := s.layout.Size
	each := min(max(scanBytes/size, 1), threadEntries)
	// A piece belongs to the step in which it starts, so the pieces do not depend on the number of threads.
	err := all.inSteps(ctx, n, func(lo, hi int) {
		for first := (lo + each - 1) / each * each; first < hi; first += each {
			end := min(first+each, n)
			s.extract(s.spare[first:end], first)
			scan(s.records[first*size:end*size], int64(first*size))
		}
	})
	if err != nil {
		return err
	}
	if n <= cacheEntries {
		all = team{threads: 1, own: <-s.idle}
	}
	return parallel.Guard(func() error { return s.sort(ctx, all, span{hi: n, inSpare: true}) })
}

// teamFor returns the team for a large bucket.
func (s *radixSort) teamFor(entries int) team {
	threads := cap(s.idle)
	share := piecesPerThread*threads*entries/len(s.final) + 1
	return team{threads: min(share, threads, entries/threadEntries), idle: s.idle}
}

// sort leaves the span in order in s.final.
func (s *radixSort) sort(ctx context.Context, t team, sp span) error {
	from, to := s.final[sp.lo:sp.hi], s.spare[sp.lo:sp.hi]
	if sp.inSpare {
		from, to = to, from
	}
	var varying uint64
	switch {
	case len(from) <= cacheEntries:
		t.own.sort(from, sp.depth, sp.level)
	case sp.level >= maxLevels:
		s.compareSort(from, sp.depth)
	default:
		var err error
		if varying, sp.depth, err = s.skipShared(ctx, t, from, sp.depth); err != nil {
			return err
		}
	}
	if varying != 0 {
		ends, err := s.scatter(ctx, t, from, to, varying, sp.level)
		if err != nil {
			return err
		}
		return s.sortBuckets(ctx, t, sp, ends)
	}
	if !sp.inSpare {
		return nil
	}
	return t.inSteps(ctx, len(from), func(lo, hi int) { copy(to[lo:hi], from[lo:hi]) })
}

// skipShared moves the entries' windows deeper into the keys until they differ. It returns some of the bits that vary,
// and the windows' new depth. If all the keys are equal, it returns no bits.
func (s *radixSort) skipShared(ctx context.Context, t team, entries []entry, depth int) (uint64, int, error) {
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
		err := t.inSteps(ctx, len(entries), func(lo, hi int) {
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
	ctx context.Context, t team, from, to []entry, varying uint64, level int,
) ([]uint32, error) {
	width := max(bits.Len(uint(len(from)))-bucketBits, bits.Len(uint(piecesPerThread*t.threads)), 8)
	width = min(width, maxDigitBits)
	if level > 0 && len(from) >= len(s.final)/skewedParts {
		width = maxDigitBits // with skewed keys, saving a pass matters more than filling the buckets
	}
	d := digit{shift: uint(max(bits.Len64(varying)-width, s.indexBits)), mask: 1<<width - 1}
	// Parts outnumber threads on large spans, so that a cancellation is seen soon.
	parts := make([]histogram, max(t.threads, len(from)>>24))
	part := func(i int) []entry {
		lo, hi := parallel.Share(len(from), len(parts), i)
		return from[lo:hi]
	}
	var differ atomic.Uint64
	err := t.each(ctx, len(parts), func(_ team, i int) error {
		differ.Or(parts[i].count(part(i), d, from[0]))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if bits.Len64(differ.Load()) > bits.Len64(varying) {
		return s.scatter(ctx, t, from, to, differ.Load(), level) // the sample missed a higher bit
	}
	toPlaces(parts, int(d.mask)+1)
	err = t.each(ctx, len(parts), func(_ team, i int) error {
		spread(&parts[i], to, part(i), d)
		return nil
	})
	return parts[len(parts)-1][:d.mask+1], err
}

// toPlaces turns each part's counts into the places where its entries go. It visits one histogram after another, which
// is their order in memory.
func toPlaces(parts []histogram, buckets int) {
	var next histogram
	for i := range parts {
		for bucket, count := range parts[i][:buckets] {
			next[bucket] += count
		}
	}
	var start uint32
	for bucket, count := range next[:buckets] {
		next[bucket] = start
		start += count
	}
	for i := range parts {
		for bucket, count := range parts[i][:buckets] {
			parts[i][bucket] = next[bucket]
			next[bucket] += count
		}
	}
}

// sortBuckets sorts the buckets of a scattered span. Each small bucket gets one thread and each large bucket a team,
// all at the same time.
func (s *radixSort) sortBuckets(ctx context.Context, t team, parent span, ends []uint32) error {
	var small, large []span
	lo := parent.lo
	for _, end := range ends {
		bucket := span{lo, parent.lo + int(end), !parent.inSpare, parent.depth, parent.level + 1}
		if bucket.hi-lo >= s.large && t.own == nil {
			large = append(large, bucket)
		} else if bucket.hi > lo {
			small = append(small, bucket)
		}
		lo = bucket.hi
	}
	return parallel.Each(ctx, len(large)+1, len(large)+1, func(_, i int) error {
		if i < len(large) {
			return s.sort(ctx, s.teamFor(large[i].hi-large[i].lo), large[i])
		}
		return t.each(ctx, len(small), func(alone team, i int) error { return s.sort(ctx, alone, small[i]) })
	})
}
