package pairs

import "math/bits"

// A slot holds a key and its values in half a cache line. All zeros mean that it is free.
//
//	0             13          14          16               31
//	| short value | value tag | partition | short key      | key tag |
//
// The value tag is the value's length, or chained. Then the first bytes give three offsets in the
// arena: of the first node of a list of values, of its last node, and of the key if that is long.
//
// The key tag is one more than the key's length, or longKey. Then the key's checksum and length
// stand in its place, and its values are always chained.
//
// While the table fills, the place of the partition holds the epoch of the latest value. See Table.Seal.
// The partition is filled in, and a long key's first bytes put back, just before a spill. From there
// on, slots are in order if their bytes from the partition on are, but for long keys that start alike.
type slot [slotSize]byte

const (
	slotSize = 32

	headAt      = 0
	tailAt      = 4
	longKeyAt   = 8
	valueTagAt  = 13
	partitionAt = 14
	epochAt     = 14
	keyAt       = 16
	keyTagAt    = 31

	shortValue = valueTagAt
	shortKey   = keyTagAt - keyAt

	chained = 0xff
	longKey = 0xff
)

// set copies a slot in halves, for which the compiler needs no call to memmove.
func (s *slot) set(from *slot) {
	*(*[16]byte)(s[:]) = [16]byte(from[:])
	*(*[16]byte)(s[16:]) = [16]byte(from[16:])
}

func (s *slot) keyWords() (lo, hi uint64) { return le.Uint64(s[keyAt:]), le.Uint64(s[keyAt+8:]) }

func (s *slot) setKeyWords(lo, hi uint64) {
	le.PutUint64(s[keyAt:], lo)
	le.PutUint64(s[keyAt+8:], hi)
}

func (s *slot) epoch() uint16         { return le.Uint16(s[epochAt:]) }
func (s *slot) setEpoch(epoch uint16) { le.PutUint16(s[epochAt:], epoch) }

func (s *slot) offset(at int) offset       { return offset(le.Uint32(s[at:])) }
func (s *slot) setOffset(at int, o offset) { le.PutUint32(s[at:], uint32(o)) }

// value returns a short value, with room to grow in place.
func (s *slot) value() []byte { return s[:s[valueTagAt]:shortValue] }

// hash is a key's hash. It is the same in every process, since it chooses the partition.
type hash uint64

func hashOf(lo, hi uint64) hash {
	upper, lower := bits.Mul64(lo^0x9e3779b97f4a7c15, hi^0xd1b54a32d192ed03)
	return hash((upper ^ lower) * 0x9fb21c651e98df25)
}

// home and partition draw on separate halves of the hash.
func (h hash) home(slots int) int           { return int(uint64(h>>32) * uint64(slots) >> 32) }
func (h hash) partition(partitions int) int { return int(uint64(uint32(h)) * uint64(partitions) >> 32) }

// offset is a place in an arena. Zero is none.
type offset uint32

// arena holds long keys and listed values, each as a node:
//
//	| next node | length | capacity | bytes |
type arena struct {
	bytes []byte
	used  int
}

const (
	nextAt     = 0
	lengthAt   = 4
	capacityAt = 8
	nodeHeader = 12
)

func (a *arena) reset()    { a.used = 1 }
func (a *arena) free() int { return len(a.bytes) - a.used }

// add stores data in a node with the given capacity, for which there must be room.
func (a *arena) add(data []byte, capacity int) offset {
	node := offset(a.used)
	a.used += nodeHeader + capacity
	a.setNext(node, 0)
	le.PutUint32(a.bytes[node+capacityAt:], uint32(capacity))
	a.setData(node, data)
	return node
}

func (a *arena) data(node offset) []byte {
	b := a.bytes[node:]
	return b[nodeHeader:][:le.Uint32(b[lengthAt:]):le.Uint32(b[capacityAt:])]
}

func (a *arena) setData(node offset, data []byte) {
	le.PutUint32(a.bytes[node+lengthAt:], uint32(len(data)))
	copy(a.bytes[node+nodeHeader:], data)
}

func (a *arena) next(node offset) offset   { return offset(le.Uint32(a.bytes[node+nextAt:])) }
func (a *arena) setNext(node, next offset) { le.PutUint32(a.bytes[node+nextAt:], uint32(next)) }

// skip marks a node whose value has moved to the next node. The mark is a length that no value can have.
func (a *arena) skip(node offset)         { le.PutUint32(a.bytes[node+lengthAt:], MaxValue+1) }
func (a *arena) skipped(node offset) bool { return le.Uint32(a.bytes[node+lengthAt:]) > MaxValue }
