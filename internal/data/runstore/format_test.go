package runstore

import "testing"

func TestABlockIsIntactOnlyUnchangedAndInItsPlace(t *testing.T) {
	format := FormatFor(100)
	block, payload := make([]byte, format.Stride()), format.Payload
	const blob, offset = 7, 64 << 10
	if n := seal(block, payload, blob, offset); n != len(block) || !intact(block, payload, blob, offset) {
		t.Fatalf("a sealed block of %d bytes is not intact", n)
	}
	if intact(block, payload, blob+1, offset) || intact(block, payload, blob, 2*offset) ||
		intact(block, payload, blob, offset+1<<32) || intact(block, payload-100, blob, offset) {
		t.Error("a block passes in another place, or cut at a record")
	}
	for i := 0; i < len(block); i += 13 {
		block[i] ^= 1 << (i % 8)
		if intact(block, payload, blob, offset) {
			t.Fatalf("a flipped bit in byte %d passes", i)
		}
		block[i] ^= 1 << (i % 8)
	}
}
