package pairs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/record"
)

// memorySink holds a run by partition.
type memorySink struct {
	bytes.Buffer
	partitions [][]byte
	longest    int
}

func (s *memorySink) EndPartition(longest int) error {
	s.partitions, s.longest = append(s.partitions, bytes.Clone(s.Next(s.Len()))), max(s.longest, longest)
	return nil
}

// blocks is a run whose blocks have random sizes, and are overwritten as soon as they may be.
type blocks struct {
	rest, last []byte
	random     *rand.Rand
	most       int
	end        error
}

func (b *blocks) Next() ([]byte, error) {
	clear(b.last)
	if len(b.rest) == 0 {
		return nil, b.end
	}
	n := min(b.random.IntN(b.most+1), len(b.rest))
	b.last, b.rest = slices.Clip(bytes.Clone(b.rest[:n])), b.rest[n:]
	return b.last, nil
}

func newTable(t testing.TB, options Options) (*Table, *[]*memorySink) {
	var spills []*memorySink
	options.Memory, options.Failed = MinMemory, func(error) {}
	options.Spill = func(_ int64, write func(Sink) error) error {
		spills = append(spills, &memorySink{})
		return write(spills[len(spills)-1])
	}
	table, err := NewTable(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	return table, &spills
}

func randomText(random *rand.Rand, alphabet string, most int) string {
	text := make([]byte, random.IntN(most+1))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

type shape struct {
	pairs, block, spills int // spills is the least that the shape must cause
	pair                 func(*rand.Rand) (key, value string)
}

var shapes = map[string]shape{
	"nothing": {block: 1, spills: 1},
	"around every length that matters": {20_000, 40, 1, func(r *rand.Rand) (string, string) {
		return strings.Repeat("\x00", r.IntN(18)) + randomText(r, "\x00\x7f\x80\xff", 3), randomText(r, "\x00ab", 17)
	}},
	"many keys": {60_000, 5000, 3, func(r *rand.Rand) (string, string) {
		return randomText(r, "abcdefgh", 14), randomText(r, "xy", 3) + strings.Repeat("z", r.IntN(8)/7*1500)
	}},
	"long keys that start alike": {25_000, 300, 2, func(r *rand.Rand) (string, string) {
		return randomText(r, "ab", 1) + "https://example.com/" + randomText(r, "abc", 200), randomText(r, "xy", 140)
	}},
	"values beyond the limit in all": {60, 1 << 16, 2, func(r *rand.Rand) (string, string) {
		return randomText(r, "k", 1), strings.Repeat(randomText(r, "xyz", 4), MaxValue/4>>r.IntN(4))
	}},
}

func TestSpillsAndTheirMergeKeepEveryValueInOrder(t *testing.T) {
	combiners := map[string]func(sum, value []byte) []byte{
		"listed":   nil,
		"appended": func(sum, value []byte) []byte { return append(sum, value...) },
		"copied":   func(sum, value []byte) []byte { return slices.Concat(sum, value) },
	}
	for name, shape := range shapes {
		for combiner, partitions := range map[string]int{"listed": 3, "appended": 1, "copied": 300} {
			t.Run(name+"/"+combiner, func(t *testing.T) {
				random, want := rand.New(rand.NewPCG(1, 2)), map[string][]string{}
				table, spills := newTable(t, Options{Partitions: partitions, Combine: combiners[combiner]})
				for range shape.pairs {
					key, value := shape.pair(random)
					want[key] = append(want[key], value)
					// Bytes that follow within the capacity are no part of the key.
					table.Add([]byte(key + randomText(random, "!", 20))[:len(key)], slices.Clip([]byte(value)))
				}
				added, err := table.Flush()
				if err != nil || added != int64(shape.pairs) || len(*spills) < shape.spills {
					t.Fatalf("Flush = %d, %v after %d spills", added, err, len(*spills))
				}
				got := map[string][]string{}
				for partition := range partitions {
					mergeInto(t, got, *spills, partition, func(run []byte) record.Run {
						return &blocks{rest: run, random: random, most: shape.block, end: io.EOF}
					})
				}
				same := slices.Equal[[]string]
				if combiners[combiner] != nil {
					same = func(a, b []string) bool { return strings.Join(a, "") == strings.Join(b, "") }
				}
				if !maps.EqualFunc(got, want, same) {
					t.Errorf("the %d keys that came out do not have the values of the %d that went in",
						len(got), len(want))
				}
			})
		}
	}
}

// mergeInto adds a partition's pairs to got. Its keys must be in order, and in no earlier partition.
func mergeInto(
	t *testing.T, got map[string][]string, spills []*memorySink, partition int, asRun func([]byte) record.Run,
) {
	var runs []record.Run
	longest := 0
	for _, spill := range spills {
		runs, longest = append(runs, asRun(spill.partitions[partition])), max(longest, spill.longest)
	}
	var merged bytes.Buffer
	if err := Merge(&merged, runs, longest); err != nil {
		t.Fatal(err)
	}
	r := NewReader(asRun(merged.Bytes()))
	for last, isFirst := "", true; r.Next(); isFirst = false {
		key := string(r.Key())
		if key < last || (isFirst || key > last) && got[key] != nil || r.end-r.start > longest {
			t.Fatalf("%q follows %q in partition %d, in a record of %d bytes", key, last, partition, r.end-r.start)
		}
		got[key], last = append(got[key], string(r.Value())), key
	}
	if r.Err() != nil {
		t.Fatal(r.Err())
	}
}

func TestACombinerLeavesOneValueForEachKey(t *testing.T) {
	table, spills := newTable(t, Options{Partitions: 1, Combine: func(_, value []byte) []byte { return value }})
	long := strings.Repeat("L", 20)
	added := [][2]string{{"b", "1"}, {long, "2"}, {"a", long}, {"b", long}, {"a", "3"}, {"b", "4"}, {long, "56789"}}
	for _, pair := range added {
		table.Add([]byte(pair[0]), []byte(pair[1]))
	}
	if _, err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	if got, want := string((*spills)[0].partitions[0]), "\x14\x05"+long+"56789\x01\x01a3\x01\x01b4"; got != want {
		t.Errorf("the run is %q, want %q", got, want)
	}
}

func TestACombinedValueBeyondTheLimitIsRefused(t *testing.T) {
	for _, value := range []string{"short", "a value that goes to the arena"} {
		tooLong := func(_, _ []byte) []byte { return make([]byte, MaxValue+1) }
		table, _ := newTable(t, Options{Partitions: 1, Combine: tooLong})
		table.Add([]byte("k"), []byte(value))
		table.Add([]byte("k"), []byte(value))
		_, err := table.Flush()
		if _, refused := errors.AsType[*SizeError](err); !refused {
			t.Errorf("with %q, Flush = %v", value, err)
		}
	}
}

func TestPartitionsAreEven(t *testing.T) {
	const keys, partitions = 20_000, 8
	for _, format := range []string{"%d", "keyword:%07d", "a key that is too long for a slot: %d"} {
		table, spills := newTable(t, Options{Partitions: partitions, Keys: 2 * keys})
		for i := range keys {
			table.Add(fmt.Appendf(nil, format, i), nil)
		}
		if _, err := table.Flush(); err != nil {
			t.Fatal(err)
		}
		runs := (*spills)[0].partitions
		mean := len(slices.Concat(runs...)) / partitions
		for i, run := range runs {
			if len(run) > mean*11/10 {
				t.Errorf("with keys like %q, partition %d has %d bytes and the mean is %d", format, i, len(run), mean)
			}
		}
	}
}

func TestAddAllocatesNothing(t *testing.T) {
	table, _ := newTable(t, Options{Partitions: 1, Combine: func(sum, _ []byte) []byte { return sum }})
	short, long := []byte("short"), []byte("a key that is too long for a slot")
	if n := testing.AllocsPerRun(10, func() {
		for range 2 * batchSize {
			table.Add(short, short)
		}
		table.Add(long, short)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestABrokenRunFailsTheMerge(t *testing.T) {
	lost := fmt.Errorf("lost: %w", io.EOF)
	for run, c := range map[string]struct{ end, want error }{
		"\x01\x01kv":                 {lost, lost},
		"\x01\x01kv\x01":             {io.EOF, errMalformed},
		"\x01\x05kv":                 {io.EOF, errMalformed},
		"\xff\xff\xff\xff\x7f\x01kv": {io.EOF, errMalformed},
	} {
		broken := &blocks{rest: []byte(run), random: rand.New(rand.NewPCG(1, 2)), most: 9, end: c.end}
		if err := Merge(io.Discard, []record.Run{broken}, 8); !errors.Is(err, c.want) {
			t.Errorf("Merge(%q) = %v, want %v", run, err, c.want)
		}
	}
}
