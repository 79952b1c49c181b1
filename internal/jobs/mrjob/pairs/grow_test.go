package pairs

import (
	"fmt"
	"testing"
)

func TestRunsAreAsLargeAsTheMemoryAllows(t *testing.T) {
	for name, c := range map[string]struct{ keys, valueSize, bytesEach int }{
		"short pairs": {300_000, 4, bytesPerSlot * 4 / 3},
		"long values": {20_000, 1000, 1000},
	} {
		table, spills := newTable(t, Options{Partitions: 1})
		value := make([]byte, c.valueSize)
		for i := range c.keys {
			table.Add(le.AppendUint32(nil, uint32(i)), value)
			if held := table.size()*bytesPerSlot + len(table.arena.bytes); held > MinMemory {
				t.Fatalf("%s: the table holds %d bytes", name, held)
			}
		}
		_, err := table.Flush()
		if most := c.keys*c.bytesEach/table.memory + 2; err != nil || len(*spills) < 2 || len(*spills) > most {
			t.Errorf("%s: %d runs, want 2 to %d; %v", name, len(*spills), most, err)
		}
	}
}

func TestATableReservesOnlyWhatItUses(t *testing.T) {
	table, err := NewTable(t.Context(), Options{Memory: 1 << 40, Partitions: 1})
	if err != nil {
		t.Fatal(err)
	}
	held := len(table.slots) + len(table.arena.bytes)
	if err := table.Close(); err != nil || held > 4<<20 {
		t.Errorf("an empty table holds %d bytes; %v", held, err)
	}
}

func TestCombineNeverCrossesASeal(t *testing.T) {
	for _, key := range []string{"k", "a key that is too long for a slot"} {
		for _, seals := range []int{1, 1 << 16} {
			join := func(sum, value []byte) []byte { return append(sum, value...) }
			table, spills := newTable(t, Options{Partitions: 1, Combine: join})
			for _, value := range []string{"a", "b"} {
				table.Add([]byte(key), []byte(value))
				table.Add([]byte(key), []byte(value))
				for range seals {
					table.Seal()
				}
			}
			_, err := table.Flush()
			var got string
			for _, spill := range *spills {
				got += string(spill.partitions[0])
			}
			if want := fmt.Sprintf("%c\x02%saa%[1]c\x02%[2]sbb", len(key), key); err != nil || got != want {
				t.Errorf("with %d seals the runs are %q, want %q; %v", seals, got, want, err)
			}
		}
	}
}
