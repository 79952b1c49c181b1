// Package sampler finds the splitters that cut a job's keys into even partitions.
//
// For fixed-width records, [Positions] or a [GroupDraw] takes the samples, and [Splitters] chooses among them. For the
// pairs that a MapReduce job emits, [PlanProbes] says which input to map, a [Reservoir] samples the pairs by their
// size, and [WeightedSplitters] chooses among the keys.
//
// A sample of records is a key together with its position in the job's input, and so is a splitter.
// That is the order of a stable sort, in which no two records are equal, so that even a single
// key can be spread over all partitions. Keys compare as unsigned bytes, into which a [Key] turns typed ones.
package sampler

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"sort"

	"github.com/dsort/dsort/internal/data/record"
)

// Position is a record's place in the job's input, counted from 0.
type Position int64

const positionSize = 8

// Options describes a draw.
type Options struct {
	Records int64 // in the whole job
	Samples int   // in the whole job
	Seed    uint64
}

// Share returns how many of the job's samples belong to count records from first on.
func (o Options) Share(first Position, count int64) int {
	before := func(position int64) int64 {
		if position <= 0 || position >= o.Records {
			return min(max(position, 0), int64(o.Samples))
		}
		return scale(int64(o.Samples), position, o.Records)
	}
	return int(before(int64(first)+count) - before(int64(first)))
}

// scale returns n*part/whole without overflow. part is at most whole.
func scale(n, part, whole int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(part))
	quotient, _ := bits.Div64(hi, lo, uint64(whole))
	return int64(quotient)
}

// Positions yields, in ascending order, the positions from lo up to hi that the draw samples.
// The draw takes one random record from each of Samples even stretches of the input, so any part
// gets samples in proportion to its size, however the input is divided.
func Positions(options Options, lo, hi Position) iter.Seq[Position] {
	stretches := int(min(int64(options.Samples), options.Records))
	// The longer stretches are spread among the shorter, or one end of the input would get more samples.
	start := func(stretch int) int64 { return scale(options.Records, int64(stretch), int64(stretches)) }
	pick := func(stretch int) Position {
		from, to := start(stretch), start(stretch+1)
		var source rand.PCG
		source.Seed(options.Seed, uint64(stretch))
		return Position(from + int64(source.Uint64()%uint64(to-from)))
	}
	return func(yield func(Position) bool) {
		first := sort.Search(stretches, func(stretch int) bool { return pick(stretch) >= lo })
		for stretch := first; stretch < stretches; stretch++ {
			if position := pick(stretch); position >= hi || !yield(position) {
				return
			}
		}
	}
}

// Points is a packed list of samples or splitters: each is its key, then its position in 8 bytes.
type Points struct {
	KeySize int
	Packed  []byte
}

// Add appends a point. The key has KeySize bytes.
func (p *Points) Add(key []byte, position Position) {
	// Left to itself, append grows a long list by only a quarter, and so copies it many times.
	if size := p.KeySize + positionSize; cap(p.Packed)-len(p.Packed) < size {
		p.Packed = slices.Grow(p.Packed, len(p.Packed)+size)
	}
	p.Packed = binary.BigEndian.AppendUint64(append(p.Packed, key...), uint64(position))
}

// Len returns the number of points.
func (p Points) Len() int { return len(p.Packed) / (p.KeySize + positionSize) }

func (p Points) point(i int) []byte {
	size := p.KeySize + positionSize
	return p.Packed[i*size : (i+1)*size]
}

// Compare orders a record against the i-th point: negative if the record comes first.
// Partition i holds the records from splitter i-1 up to, but not including, splitter i.
func (p Points) Compare(key []byte, position Position, i int) int {
	point := p.point(i)
	return cmp.Or(bytes.Compare(key, point[:p.KeySize]),
		cmp.Compare(position, Position(binary.BigEndian.Uint64(point[p.KeySize:]))))
}

// Splitters returns the partitions-1 points that cut the samples into even parts, or none if there
// are no samples. The samples are in ascending order of position.
func Splitters(ctx context.Context, samples Points, partitions int) (Points, error) {
	splitters := Points{KeySize: samples.KeySize}
	// The sort is stable, so it need not look at the positions. Keys are copied out only if they are
	// too wide to be sorted with their positions beside them.
	records := samples.Packed
	size := samples.KeySize + positionSize
	if size > record.MaxSize {
		records = nil
		size = samples.KeySize
		for i := range samples.Len() {
			records = append(records, samples.point(i)[:size]...)
		}
	}
	sorted, err := record.Sort(ctx, records, record.Layout{Size: size, KeySize: samples.KeySize}, runtime.GOMAXPROCS(0))
	if err != nil {
		return splitters, err
	}
	for i := 1; i < partitions && sorted.Len() > 0; i++ {
		rank := int64(i) * int64(sorted.Len()) / int64(partitions)
		splitters.Packed = append(splitters.Packed, samples.point(sorted.Index(int(rank)))...)
	}
	return splitters, sorted.Close()
}
