package sampler

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// minGroups is enough groups to tell whether neighbours have similar keys.
	minGroups = 64
	// maxExcess is how many times the error of independent samples a draw in groups may have.
	maxExcess = 2
)

// GroupDraw samples one stretch of a job's input in groups of neighbouring records, which take one read each.
type GroupDraw struct {
	First   Position // of the stretch
	Records int64    // in the stretch
	Samples int      // how many keys to read
	KeySize int
	// A group has from MinGroup to MaxGroup records. Both are at least 1.
	MinGroup, MaxGroup int
	// Thinning, if it is over 1, returns only one in so many of the sorted samples.
	Thinning int
	Seed     uint64
}

// Group is some neighbouring records. Their keys are the samples with the numbers from Lo up to Hi.
type Group struct {
	First  int64 // the first record, counted from the start of the stretch
	Lo, Hi int
}

// Take returns the samples in the order of the input. It calls read to put the groups' keys into keys, end to end.
// Groups are as good as single records unless neighbours have similar keys. If they have, Take draws again in
// smaller groups.
func (d GroupDraw) Take(ctx context.Context, read func(groups []Group, keys []byte) error) (Points, error) {
	keys := make([]byte, d.Samples*d.KeySize)
	size := max(min(d.MaxGroup, d.Samples/minGroups), d.MinGroup)
	for {
		groups := d.groups(size)
		if err := read(groups, keys); err != nil {
			return Points{}, err
		}
		order, err := keyOrder(ctx, keys, d.KeySize)
		if err != nil {
			return Points{}, err
		}
		excess := excessError(order, groups)
		if size == d.MinGroup || excess <= maxExcess {
			return d.thin(groups, keys, order), nil
		}
		size = max(int(float64(size)/(excess*excess)), d.MinGroup)
	}
}

// groups spreads the samples evenly over the stretch, in groups of at most size.
func (d GroupDraw) groups(size int) []Group {
	if int64(parallel.DivideUp(d.Samples, size)) > d.Records/int64(size) { // nearly every record is a sample
		return d.cover(size)
	}
	places := Options{
		Records: d.Records / int64(size), Samples: parallel.DivideUp(d.Samples, size), Seed: d.Seed + uint64(d.First),
	}
	groups := make([]Group, 0, places.Samples)
	for place := range Positions(places, 0, Position(places.Records)) {
		lo, hi := parallel.Share(d.Samples, places.Samples, len(groups))
		groups = append(groups, Group{First: int64(place) * int64(size), Lo: lo, Hi: hi})
	}
	return groups
}

// cover returns groups that leave out as few records as there are to spare, at even distances.
func (d GroupDraw) cover(size int) []Group {
	groups := make([]Group, parallel.DivideUp(d.Samples, size))
	for i := range groups {
		lo, hi := parallel.Share(d.Samples, len(groups), i)
		skipped, _ := parallel.Share(d.Records-int64(d.Samples), len(groups), i)
		groups[i] = Group{First: int64(lo) + skipped, Lo: lo, Hi: hi}
	}
	return groups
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
func groupOf(groups []Group, sample int) int {
	return sort.Search(len(groups), func(i int) bool { return groups[i].Hi > sample })
}

// excessError compares the keys of the odd groups with those of the even groups. It returns their Kolmogorov-Smirnov
// distance, as a multiple of the mean distance between independent samples.
func excessError(order []int, groups []Group) float64 {
	var sizes, below [2]float64
	for i, g := range groups {
		sizes[i%2] += float64(g.Hi - g.Lo)
	}
	var widest float64
	for _, sample := range order {
		below[groupOf(groups, sample)%2]++
		widest = max(widest, math.Abs(below[0]/sizes[0]-below[1]/sizes[1]))
	}
	const meanDistance = 1.74 // divided by the square root of the number of keys
	return widest * math.Sqrt(float64(len(order))) / meanDistance
}

// thin keeps one in Thinning of the sorted samples. Each stretch starts at a random rank, so that the errors of the
// stretches cancel out.
func (d GroupDraw) thin(groups []Group, keys []byte, order []int) Points {
	var kept []int
	step := max(d.Thinning, 1)
	for rank := rand.New(rand.NewPCG(d.Seed, uint64(d.First))).IntN(step); rank < len(order); rank += step {
		kept = append(kept, order[rank])
	}
	slices.Sort(kept)
	points := Points{KeySize: d.KeySize}
	for _, sample := range kept {
		g := groups[groupOf(groups, sample)]
		points.Add(keys[sample*d.KeySize:][:d.KeySize], d.First+Position(g.First+int64(sample-g.Lo)))
	}
	return points
}
