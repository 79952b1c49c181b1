package mrjob

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/engine/job"
)

const (
	// maxSampledKey is how much of a key is sampled. Keys that are alike for longer share a file.
	maxSampledKey = 1 << 10
	// drawnBytes is about what a sample takes for a key, beyond the key's bytes.
	drawnBytes = 48
	// A drawn key is sent as its weight, its length and its bytes.
	drawnHeader = 8 + 2
	// capRounds bounds the search for the weight at which a key fills a file.
	capRounds = 64
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errBadSample = errors.New("a worker's sample of keys is malformed")
)

// sample is a priority sample of what Map emits. A pair's priority is its weight over a random fraction, and the
// highest are kept. Each of those then stands for its own weight or for the threshold, whichever is more.
type sample struct {
	// distinct makes a key count once however often it comes, since a combiner leaves little of its repeats.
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

func newSample(distinct bool, memory, seed int) *sample {
	return &sample{distinct: distinct, memory: memory, sequence: uint64(seed) << 48, known: map[string]bool{}}
}

// add offers a pair that stands for so many like it.
func (s *sample) add(key, value []byte, times float64) {
	weight := times * float64(len(key)+len(value)+1)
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
	s.kept, s.used = append(s.kept, d), s.used+len(key)+drawnBytes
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
func (s *sample) thin() {
	slices.SortFunc(s.kept, func(a, b drawn) int { return cmp.Compare(b.priority, a.priority) })
	for s.used > s.memory/4*3 {
		last := len(s.kept) - 1
		d := s.kept[last]
		delete(s.known, d.key)
		s.kept, s.used, s.threshold = slices.Delete(s.kept, last, last+1), s.used-len(d.key)-drawnBytes, d.priority
	}
}

func (s *sample) encode() (data []byte) {
	for _, d := range s.kept {
		data = le.AppendUint64(data, math.Float64bits(max(d.weight, s.threshold)))
		data = append(le.AppendUint16(data, uint16(len(d.key))), d.key...)
	}
	return data
}

// weighedKey is a key of the sample, with the bytes of pairs that it stands for.
type weighedKey struct {
	key    []byte
	weight float64
}

// joinSamples returns the keys of the sample tasks in order, each once.
func joinSamples(outcomes []job.Outcome, distinct bool) ([]weighedKey, error) {
	var count int64
	for _, outcome := range outcomes {
		count += min(max(outcome.Records, 0), int64(len(outcome.Data)/drawnHeader))
	}
	all := make([]weighedKey, 0, count) // growing it would take several times the memory
	for _, outcome := range outcomes {
		for data := outcome.Data; len(data) > 0; {
			if len(data) < drawnHeader || len(data) < drawnHeader+int(le.Uint16(data[8:])) {
				return nil, errBadSample
			}
			end := drawnHeader + int(le.Uint16(data[8:]))
			all = append(all, weighedKey{data[drawnHeader:end], math.Float64frombits(le.Uint64(data))})
			data = data[end:]
		}
	}
	slices.SortFunc(all, func(a, b weighedKey) int { return bytes.Compare(a.key, b.key) })
	keys := all[:0]
	for _, k := range all {
		switch last := len(keys) - 1; {
		case last < 0 || !bytes.Equal(keys[last].key, k.key):
			keys = append(keys, k)
		case distinct: // the task that was likeliest to keep it has decided whether it is here
			keys[last].weight = min(keys[last].weight, k.weight)
		default:
			keys[last].weight += k.weight
		}
	}
	return keys, nil
}

// chooseSplitters returns the least key of each partition but the first. Too few keys leave the last ones empty.
func chooseSplitters(keys []weighedKey, partitions int) (splitters [][]byte) {
	left, filled := capWeights(keys, partitions), 0.0
	for _, k := range keys {
		open := partitions - len(splitters)
		if filled > 0 && open > 1 && filled+k.weight/2 > left/float64(open) {
			splitters, left, filled = append(splitters, k.key), left-filled, 0
		}
		filled += k.weight
	}
	return splitters
}

// capWeights lets no key weigh more than one partition, which is all that it can fill, and returns the total.
func capWeights(keys []weighedKey, partitions int) (total float64) {
	limit := math.Inf(1)
	for range capRounds {
		var heaviest float64
		total = 0
		for i := range keys {
			keys[i].weight = min(keys[i].weight, limit)
			total, heaviest = total+keys[i].weight, max(heaviest, keys[i].weight)
		}
		limit = total / float64(partitions)
		if heaviest <= limit {
			break
		}
	}
	return total
}
