package sched

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTableActsAsAMapAndKeepsNoEmptyPage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table Table[AttemptID]
	model := map[AttemptID]*AttemptID{}
	for range 5000 {
		id := AttemptID(random.IntN(400) - 100 + random.IntN(2)<<epochBits)
		if table.Get(id) != model[id] {
			t.Fatalf("attempt %d has %v, want %v", id, table.Get(id), model[id])
		}
		if random.IntN(2) == 0 {
			table.Put(id, &id)
			model[id] = &id
		} else {
			table.Delete(id)
			delete(model, id)
		}
	}
	var ids []AttemptID
	for id := range table.All() {
		ids = append(ids, *id)
		table.Delete(*id)
	}
	if want := slices.Sorted(maps.Keys(model)); !slices.Equal(ids, want) || len(table.pages) > 0 {
		t.Errorf("got %v and %d pages left, want %v", ids, len(table.pages), want)
	}
}
