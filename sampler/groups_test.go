package sampler

import (
	"encoding/binary"
	"testing"
)

func TestGroupsShrinkOnlyIfNeighboursAreAlike(t *testing.T) {
	const records, samples, first = 1 << 20, 1 << 13, 5000
	for name, c := range map[string]struct {
		neighbours uint64 // that share a key
		shrinks    bool
	}{"random keys": {1, false}, "equal neighbours": {1 << 10, true}} {
		keyOf := func(record int64) uint64 { return uint64(fractionOf(uint64(record)/c.neighbours) * (1 << 53)) }
		draw := GroupDraw{
			First: first, Records: records, Samples: samples, KeySize: 8, MinGroup: 1, MaxGroup: 128, Thinning: 4,
		}
		var reads int
		points, err := draw.Take(t.Context(), func(groups []Group, keys []byte) error {
			reads = len(groups)
			for _, g := range groups {
				for i := range g.Hi - g.Lo {
					binary.BigEndian.PutUint64(keys[8*(g.Lo+i):], keyOf(g.First+int64(i)))
				}
			}
			return nil
		})
		if err != nil || points.Len() != samples/4 || reads > samples/128 != c.shrinks {
			t.Fatalf("%s: %d samples came from %d groups; %v", name, points.Len(), reads, err)
		}
		for i := range points.Len() {
			key, position := binary.BigEndian.Uint64(points.point(i)), binary.BigEndian.Uint64(points.point(i)[8:])
			if key != keyOf(int64(position)-first) {
				t.Fatalf("%s: sample %d has not the key of its position", name, i)
			}
		}
	}
}

func TestNearlyAllRecordsAreStillDrawnInGroups(t *testing.T) {
	const samples, size = 10_000, 156
	for records := int64(samples); records < samples+3*size; records++ {
		groups := GroupDraw{Records: records, Samples: samples}.groups(size)
		var end int64
		for _, g := range groups {
			if g.First < end || g.Hi-g.Lo > size {
				t.Fatalf("%d records: the group %+v overlaps another, or is too large", records, g)
			}
			end = g.First + int64(g.Hi-g.Lo)
		}
		if len(groups) != samples/size+1 || end > records || groups[len(groups)-1].Hi != samples {
			t.Fatalf("%d records: %d groups end at %d", records, len(groups), end)
		}
	}
}
