package pairs

import (
	"errors"

	"github.com/dsort/dsort/internal/mem"
)

// minShare is the fraction of the memory that the slots keep, and so does the arena, however little the last run used.
const minShare = 1.0 / 32

// empty clears the table, and gives it about the given number of slots, and arenaBytes of arena beside the reserve.
func (t *Table) empty(slots, arenaBytes int) (err error) {
	slots = min(max(slots, minSlots), maxSlots)
	t.room = keysIn(slots)
	t.longKeys = 0
	t.arena.reset()
	if err := t.free(); err != nil {
		return err
	}
	if t.slots, err = mem.Alloc(slots * slotSize); err != nil {
		return err
	}
	t.arena.bytes, err = mem.Alloc(min(arenaBytes, maxArena) + arenaReserve)
	return err
}

func (t *Table) free() error {
	err := errors.Join(mem.Free(t.slots), mem.Free(t.arena.bytes))
	t.slots = nil
	t.arena.bytes = nil
	return err
}

func keysIn(slots int) int { return slots / 4 * 3 }

// makeRoom grows the slots or the arena, whichever has run out, and spills if it cannot. So a small task takes little
// memory, and a large one makes few runs.
func (t *Table) makeRoom() error {
	if err := errors.Join(t.growSlots(), t.growArena()); err != nil || !t.full() {
		return err
	}
	return t.spill()
}

// growSlots doubles the slots if they have run out. Like growArena, it needs memory for the old and the new array at
// once, and does nothing if the gain would be small.
func (t *Table) growSlots() error {
	old := t.slots
	spare := t.memory - (len(t.arena.bytes) - arenaReserve)
	size := min(2*t.size(), maxSlots, spare/bytesPerSlot, spare/slotSize-t.size())
	if t.room > 0 || size < t.size()/4*5 {
		return nil
	}
	grown, err := mem.Alloc(size * slotSize)
	if err != nil {
		return err
	}
	t.room = keysIn(size) - keysIn(t.size())
	t.slots = grown
	for at := 0; at < len(old); at += slotSize {
		s := (*slot)(old[at:])
		if s[keyTagAt] != 0 {
			// No key has these words, so the probe ends at a free slot.
			t.slot(t.probe(hashOf(s.keyWords()).home(size), 0, 0)).set(s)
		}
	}
	return mem.Free(old)
}

func (t *Table) growArena() error {
	old := t.arena.bytes
	used := t.arena.used
	size := min(2*used, maxArena, t.memory-t.size()*bytesPerSlot)
	if t.arena.free() >= arenaReserve || size < used/4*5 || len(t.slots)+2*used > t.memory {
		return nil
	}
	grown, err := mem.Alloc(size + arenaReserve)
	if err != nil {
		return err
	}
	copy(grown, old[:used])
	t.arena.bytes = grown
	return mem.Free(old)
}

// runBytes estimates the table's size as a run, where a key is repeated with each of its values.
func (t *Table) runBytes() int64 { return int64((keysIn(t.size())-t.room)*slotSize + 2*t.arena.used) }

// spill writes a run, and then divides all the memory between the slots and the arena as that run used them.
func (t *Table) spill() error {
	slotBytes := (keysIn(t.size()) - t.room) * bytesPerSlot * 4 / 3
	share := min(max(float64(slotBytes)/float64(slotBytes+t.arena.used), minShare), 1-minShare)
	if err := t.writeRun(); err != nil {
		return err
	}
	slots := int(share*float64(t.memory)) / bytesPerSlot
	return t.empty(slots, t.memory-slots*bytesPerSlot)
}
