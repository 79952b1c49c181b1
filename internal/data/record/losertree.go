package record

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// CachedBytes is how much of a key a node holds.
const CachedBytes = 12

// Source numbers a sorted sequence. Of equal keys, the lower source's wins.
type Source int

// drainedBit puts a drained source after every live one, even one whose key is all ones.
const drainedBit = 1 << 31

// Node is a source's current key.
type Node struct{ Hi, Lo uint64 }

// Head returns the node of a source whose current key is key.
func Head(source Source, key []byte) Node {
	if len(key) < CachedBytes {
		var padded [CachedBytes]byte
		copy(padded[:], key)
		key = padded[:]
	}
	return Node{binary.BigEndian.Uint64(key), uint64(binary.BigEndian.Uint32(key[8:]))<<32 | uint64(source)}
}

// Drained returns the node of a source that has no more keys.
func Drained(source Source) Node {
	return Node{math.MaxUint64, math.MaxUint32<<32 | drainedBit | uint64(source)}
}

func (n Node) source() Source { return Source(n.Lo & (drainedBit - 1)) }

// LoserTree picks the least of many sources' current keys in one pass from leaf to root.
//
// Each inner node holds the loser of the match played there, and node 0 the overall winner:
//
//	      0: a
//	      1: b            When a's source moves on, its next key plays
//	 2: c      3: d       only the losers on its way up: c, then b.
//	a    c    b    d
//
// A node caches the first CachedBytes of its key above its source's number. One 128-bit comparison
// thus orders keys and breaks ties by source, without a branch and without touching the records.
type LoserTree struct {
	// Nodes has a power-of-two length, so that every path is equally long.
	Nodes []Node
	tie   func(a, b Source) int
}

// NewLoserTree builds a tree on the heads of sources 0 to len(heads)-1. Where keys with equal cached bytes can
// still differ, tie compares the current keys of two sources; otherwise it is nil.
func NewLoserTree(heads []Node, tie func(a, b Source) int) *LoserTree {
	leaves := 1 << bits.Len(uint(max(len(heads), 1)-1))
	t := &LoserTree{Nodes: make([]Node, leaves), tie: tie}
	var play func(at int) Node
	play = func(at int) Node {
		if source := at - leaves; source >= len(heads) {
			return Drained(Source(source))
		} else if source >= 0 {
			return heads[source]
		}
		winner, loser := play(2*at), play(2*at+1)
		if t.beats(loser, winner) != 0 {
			winner, loser = loser, winner
		}
		t.Nodes[at] = loser
		return winner
	}
	t.Nodes[0] = play(1)
	return t
}

// Winner returns the source with the least key, or false when all are drained.
func (t *LoserTree) Winner() (Source, bool) {
	return t.Nodes[0].source(), t.Nodes[0].Lo&drainedBit == 0
}

// Replace gives the winning source its next node, and finds the new winner.
func (t *LoserTree) Replace(next Node) {
	nodes := t.Nodes
	for at := (len(nodes) + int(next.source())) / 2; at > 0; at /= 2 {
		held := nodes[at]
		wins := less(held, next)
		if t.tie != nil && held.Hi == next.Hi {
			wins = t.beats(held, next)
		}
		hi, lo := (held.Hi^next.Hi)&-wins, (held.Lo^next.Lo)&-wins
		nodes[at] = Node{held.Hi ^ hi, held.Lo ^ lo}
		next = Node{next.Hi ^ hi, next.Lo ^ lo}
	}
	nodes[0] = next
}

// less is 1 if a's cached key and source come before b's, else 0.
func less(a, b Node) uint64 {
	_, borrow := bits.Sub64(a.Lo, b.Lo, 0)
	_, borrow = bits.Sub64(a.Hi, b.Hi, borrow)
	return borrow
}

// beats is less, with ties settled by the whole keys.
func (t *LoserTree) beats(a, b Node) uint64 {
	if t.tie != nil && a.Hi == b.Hi && a.Lo>>32 == b.Lo>>32 && (a.Lo|b.Lo)&drainedBit == 0 {
		if order := t.tie(a.source(), b.source()); order != 0 {
			return uint64(order) >> 63
		}
	}
	return less(a, b)
}
