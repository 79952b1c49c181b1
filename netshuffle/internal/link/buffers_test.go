package link

import (
	"reflect"
	"testing"
)

// After 42,000 returns the library starts to size new buffers itself, and to discard those that it finds too large.
func TestBuffersStayWholeAlignedAndReusedAfterThePoolCalibrates(t *testing.T) {
	buffer := Buffer{From: &Buffers{Size: 64 << 10}}
	use := func() {
		memory := buffer.Bytes()
		if len(memory) != 64<<10 || cap(memory) != 64<<10 || reflect.ValueOf(&memory[0]).Pointer()%4096 != 0 {
			t.Fatalf("a buffer at %p has %d of %d bytes", memory, len(memory), cap(memory))
		}
		buffer.Release()
	}
	for range 43_000 {
		use()
	}
	// Under the race detector a pool drops one buffer in four, which the rounded average does not show.
	if allocations := testing.AllocsPerRun(100, use); allocations > 0 {
		t.Errorf("each use makes %v allocations", allocations)
	}
}
