package runstore

import "testing"

func TestABlockIsIntactOnlyUnchangedAndInItsPlace(t *testing.T) {
	format := FormatFor(100)
	block := make([]byte, format.Stride)
	const blob, offset = 7, 64 << 10
	if n := Seal(block, format.Payload, blob, offset); n != format.Stride || !Intact(block, format.Payload, blob, offset) {
		t.Fatalf("a sealed block of %d bytes is not intact", n)
	}
	if Intact(block, format.Payload, blob+1, offset) || Intact(block, format.Payload, blob, 2*offset) || Intact(block, format.Payload-100, blob, offset) {
		t.Error("a block passes in another place, or cut at a record")
	}
	for i := 0; i < format.Payload+crcSize; i += 13 {
		if block[i] ^= 1 << (i % 8); Intact(block, format.Payload, blob, offset) {
			t.Fatalf("a flipped bit in byte %d passes", i)
		}
		block[i] ^= 1 << (i % 8)
	}
}
