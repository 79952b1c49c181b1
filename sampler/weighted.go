package sampler

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
)

const (
	// maxSampledKey is how much of a key is sampled. Keys that are alike for longer share a file.
	maxSampledKey = 1 << 10
	// drawnBytes is about how much memory a reservoir takes for a key, beyond the key's bytes.
	drawnBytes = 48
	// A drawn key is sent as its weight, its length and its bytes.
	drawnHeader = 8 + 2
	// capRounds bounds the search for the weight at which a key fills a file.
	capRounds = 64
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	le           = binary.LittleEndian
	errBadSample = errors.New("a worker's sample of keys is malformed")
)

// Reservoir is a priority sample of weighted keys of any length, in a fixed amount of memory. A key's priority is its
// weight divided by a random fraction, and the keys with the highest priorities are kept. Each of those then stands
// for its own weight or for the threshold, whichever is more.
type Reservoir struct {
	distinct     bool
	memory, used int
	sequence     uint64
	threshold    float64 // the highest priority that was dropped
	kept         []drawn
	known        map[string]bool // the kept keys, if distinct
}

type drawn struct {
	key              string
	weight, priority float64
}

// NewReservoir returns an empty sample. With distinct, a key counts once however often it is added, which suits a job
// whose combiner joins the repeats. The reservoirs of one job must have different seeds.
func NewReservoir(distinct bool, memory, seed int) *Reservoir {
	return &Reservoir{distinct: distinct, memory: memory, sequence: uint64(seed) << 48, known: map[string]bool{}}
}

// Add offers a key, whose weight is the bytes of pairs that it stands for.
func (s *Reservoir) Add(key []byte, weight float64) {
	key = key[:min(len(key), maxSampledKey)]
	if s.distinct {
		s.sequence = uint64(crc32.Checksum(key, castagnoli))
	} else {
		s.sequence++
	}
	priority := weight / fractionOf(s.sequence)
	if priority <= s.threshold || s.known[string(key)] {
		return
	}
	d := drawn{string(key), weight, priority}
	if s.distinct {
		s.known[d.key] = true
	}
	s.kept = append(s.kept, d)
	s.used += len(key) + drawnBytes
	if s.used > s.memory {
		s.thin()
	}
}

// fractionOf scatters numbers over (0, 1], in the same way in every process.
func fractionOf(n uint64) float64 {
	for range 2 {
		n = (n + 1) * 0x9e3779b97f4a7c15
		n ^= n >> 29
	}
	return float64(n>>11+1) / (1 << 53)
}

// thin frees a quarter of the memory.
func (s *Reservoir) thin() {
	slices.SortFunc(s.kept, func(a, b drawn) int { return cmp.Compare(b.priority, a.priority) })
	for s.used > s.memory/4*3 {
		last := len(s.kept) - 1
		d := s.kept[last]
		delete(s.known, d.key)
		s.kept = slices.Delete(s.kept, last, last+1)
		s.used -= len(d.key) + drawnBytes
		s.threshold = d.priority
	}
}

// Len returns how many keys are kept.
func (s *Reservoir) Len() int { return len(s.kept) }

// Encode returns the sample for WeightedSplitters.
func (s *Reservoir) Encode() (data []byte) {
	for _, d := range s.kept {
		data = le.AppendUint64(data, math.Float64bits(max(d.weight, s.threshold)))
		data = append(le.AppendUint16(data, uint16(len(d.key))), d.key...)
	}
	return data
}

// weightedKey is a key of the sample, with the bytes of pairs that it stands for.
type weightedKey struct {
	key    []byte
	weight float64
}

// WeightedSplitters returns the smallest key of each partition but the first, given the encoded reservoirs of a job.
// If there are too few keys, it returns fewer splitters, and the last partitions stay empty.
func WeightedSplitters(samples [][]byte, distinct bool, partitions int) ([][]byte, error) {
	keys, err := joinSamples(samples, distinct)
	return chooseSplitters(keys, partitions), err
}

// decode calls visit for each key of some encoded reservoirs.
func decode(samples [][]byte, visit func(weightedKey)) error {
	for _, data := range samples {
		for len(data) > 0 {
			if len(data) < drawnHeader || len(data) < drawnHeader+int(le.Uint16(data[8:])) {
				return errBadSample
			}
			end := drawnHeader + int(le.Uint16(data[8:]))
			visit(weightedKey{data[drawnHeader:end], math.Float64frombits(le.Uint64(data))})
			data = data[end:]
		}
	}
	return nil
}

// joinSamples returns the keys of some encoded reservoirs in order, each once.
func joinSamples(samples [][]byte, distinct bool) ([]weightedKey, error) {
	count := 0
	if err := decode(samples, func(weightedKey) { count++ }); err != nil {
		return nil, err
	}
	all := make([]weightedKey, 0, count)                              // growing it would take several times the memory
	_ = decode(samples, func(k weightedKey) { all = append(all, k) }) // the first pass has checked them
	slices.SortFunc(all, func(a, b weightedKey) int { return bytes.Compare(a.key, b.key) })
	keys := all[:0]
	for _, k := range all {
		switch last := len(keys) - 1; {
		case last < 0 || !bytes.Equal(keys[last].key, k.key):
			keys = append(keys, k)
		case distinct: // the reservoir with the lowest threshold has decided whether the key is sampled at all
			keys[last].weight = min(keys[last].weight, k.weight)
		default:
			keys[last].weight += k.weight
		}
	}
	return keys, nil
}

// chooseSplitters cuts sorted keys into partitions of even weight.
func chooseSplitters(keys []weightedKey, partitions int) (splitters [][]byte) {
	left := capWeights(keys, partitions)
	var filled float64
	for _, k := range keys {
		open := partitions - len(splitters)
		if filled > 0 && open > 1 && filled+k.weight/2 > left/float64(open) {
			splitters = append(splitters, k.key)
			left -= filled
			filled = 0
		}
		filled += k.weight
	}
	return splitters
}

// capWeights lets no key weigh more than one partition, which is all that it can fill, and returns the total.
func capWeights(keys []weightedKey, partitions int) (total float64) {
	limit := math.Inf(1)
	for range capRounds {
		var heaviest float64
		total = 0
		for i := range keys {
			keys[i].weight = min(keys[i].weight, limit)
			total += keys[i].weight
			heaviest = max(heaviest, keys[i].weight)
		}
		limit = total / float64(partitions)
		if heaviest <= limit {
			break
		}
	}
	return total
}
