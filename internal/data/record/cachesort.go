package record

import "math/bits"

const (
	// A bucket of cacheEntries and its scratch array fit a 1 MiB L2 cache with room to spare.
	cacheEntries = 48 << 10
	// insertionEntries is the most that insertion sorts faster than counting does.
	insertionEntries = 24
	// tieBatch is how many tied keys are on their way from memory at once.
	tieBatch = 128
)

// digit selects the bits of an entry that one pass sorts by.
type digit struct {
	shift uint
	mask  uint64
}

// of is written so that the compiler needs no check of the shift or of a histogram's bounds.
func (d digit) of(e entry) uint64 { return e >> (d.shift & 63) & d.mask & (1<<maxDigitBits - 1) }

// histogram holds a count per digit, and then the next free place of each digit's bucket.
type histogram [1 << maxDigitBits]uint32

// count counts the entries by digit, and returns the bits in which some of them differ from like. It alternates between
// two histograms: with skewed keys most entries go to one bucket, and each increment would otherwise wait for the one
// before it.
func (h *histogram) count(entries []entry, d digit, like entry) (differ uint64) {
	var odd histogram
	for ; len(entries) >= 2; entries = entries[2:] {
		h[d.of(entries[0])]++
		odd[d.of(entries[1])]++
		differ |= (entries[0] ^ like) | (entries[1] ^ like)
	}
	for _, e := range entries {
		h[d.of(e)]++
		differ |= e ^ like
	}
	for i := range d.mask + 1 {
		h[i] += odd[i]
	}
	return differ
}

func (h *histogram) move(to, from []entry, d digit) {
	for _, e := range from {
		place := &h[d.of(e)]
		to[*place] = e
		*place++
	}
}

// cacheSort is one thread's sorter of buckets that fit its cache.
type cacheSort struct {
	keyReader
	scratch   []entry
	low, high histogram
}

// sort orders entries in place. Their keys agree before depth, and equal keys are in input order.
func (c *cacheSort) sort(entries []entry, depth, level int) {
	if len(entries) < 2 {
		return
	}
	if level >= maxLevels {
		c.compareSort(entries, depth)
		return
	}
	varying := c.varying(entries, entries[0])
	for varying == 0 {
		depth = c.deeper(depth)
		if depth >= c.layout.KeySize {
			return
		}
		c.reload(entries, depth)
		varying = c.varying(entries, entries[0])
	}
	if c.sortWindows(entries, varying) && c.deeper(depth) < c.layout.KeySize {
		c.breakTies(entries, c.deeper(depth), level+1)
	}
}

// nextTie returns the first stretch, from a place on, of entries that agree above their low bits. It is
// empty if there is none.
func nextTie(entries []entry, from int, low uint) (lo, hi int) {
	for hi = from + 1; hi < len(entries); hi++ {
		if (entries[hi]^entries[hi-1])>>(low&63) == 0 {
			lo = hi - 1
			for hi++; hi < len(entries) && (entries[hi]^entries[lo])>>(low&63) == 0; {
				hi++
			}
			return lo, hi
		}
	}
	return len(entries), len(entries)
}

// sortWindows orders entries by their windows alone, and reports whether any of those tie.
func (c *cacheSort) sortWindows(entries []entry, varying uint64) (tied bool) {
	if varying == 0 {
		return true
	}
	if len(entries) <= insertionEntries {
		insertionSort(entries)
		lo, hi := nextTie(entries, 0, uint(c.indexBits))
		return lo < hi
	}
	unsorted := c.sortTopBits(entries, varying)
	if varying&(1<<unsorted-1) == 0 {
		return true // windows may tie; the caller's search for ties is no slower than one here
	}
	for lo, hi := nextTie(entries, 0, unsorted); lo < hi; lo, hi = nextTie(entries, hi, unsorted) {
		tied = c.sortWindows(entries[lo:hi], c.varying(entries[lo:hi], entries[lo])) || tied
	}
	return tied
}

// breakTies sorts each stretch of equal windows by the key from depth on. Most stretches are tiny, so it prefetches the
// keys of many stretches before it sorts the first.
func (c *cacheSort) breakTies(entries []entry, depth, level int) {
	var batch [tieBatch / 2]struct{ lo, hi int32 }
	for lo, hi := nextTie(entries, 0, uint(c.indexBits)); lo < hi; {
		n := 0
		for asked := 0; lo < hi && asked < tieBatch; lo, hi = nextTie(entries, hi, uint(c.indexBits)) {
			c.prefetch(entries[lo:min(hi, lo+reloadAhead)], depth)
			batch[n].lo = int32(lo)
			batch[n].hi = int32(hi)
			n++
			asked += hi - lo
		}
		for _, tie := range batch[:n] {
			c.reload(entries[tie.lo:tie.hi], depth)
			c.sort(entries[tie.lo:tie.hi], depth, level)
		}
	}
}

// sortTopBits sorts by the top two digits that vary, the lower first, and returns the number of bits
// below them. The digits are wide enough to leave few ties among random keys.
func (c *cacheSort) sortTopBits(entries []entry, varying uint64) uint {
	top := bits.Len64(varying)
	width := min((bits.Len(uint(len(entries)))+7)/2, (top-c.indexBits+1)/2, maxDigitBits)
	low := digit{shift: uint(max(top-2*width, c.indexBits)), mask: 1<<width - 1}
	high := digit{shift: low.shift + uint(width), mask: low.mask}

	clear(c.low[:1<<width])
	clear(c.high[:1<<width])
	for _, e := range entries {
		c.low[low.of(e)]++
		c.high[high.of(e)]++
	}
	var nextLow, nextHigh uint32
	for i := range 1 << width {
		lowCount, highCount := c.low[i], c.high[i]
		c.low[i] = nextLow
		c.high[i] = nextHigh
		nextLow += lowCount
		nextHigh += highCount
	}
	if c.scratch == nil {
		c.scratch = make([]entry, min(cacheEntries, len(c.records)/c.layout.Size))
	}
	scratch := c.scratch[:len(entries)]
	c.low.move(scratch, entries, low)
	c.high.move(entries, scratch, high)
	return low.shift
}

func insertionSort(entries []entry) {
	for i := 1; i < len(entries); i++ {
		e := entries[i]
		at := i
		for ; at > 0 && entries[at-1] > e; at-- {
			entries[at] = entries[at-1]
		}
		entries[at] = e
	}
}
