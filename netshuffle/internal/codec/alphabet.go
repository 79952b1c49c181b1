package codec

const (
	alphabetSize = 16
	absent       = 0x80
)

// alphabet stores a column of at most 16 distinct bytes, such as digits, in
// half the room. The first half of the column goes into the low nibbles and
// the second into the high ones.
type alphabet struct {
	symbols [alphabetSize]byte
	codes   [256]byte // the index in symbols, or absent
}

func (a *alphabet) reset() {
	a.symbols = [alphabetSize]byte{}
	for i := range a.codes {
		a.codes[i] = absent
	}
}

// worthNibbles rejects short columns, and columns that start with one repeated byte, as a sorted key's first bytes do.
// A match finder compresses those better.
func worthNibbles(column []byte) bool {
	return len(column) >= 4*alphabetSize && [8]byte(column) != [8]byte(column[1:])
}

// learn replaces the alphabet with that of column, if that is small enough.
func (a *alphabet) learn(column []byte) bool {
	var seen [256]bool
	var symbols [alphabetSize]byte
	count := 0
	for _, symbol := range column {
		if seen[symbol] {
			continue
		}
		if count == alphabetSize {
			return false
		}
		seen[symbol] = true
		symbols[count] = symbol
		count++
	}
	a.reset()
	a.symbols = symbols
	for code, symbol := range symbols[:count] {
		a.codes[symbol] = byte(code)
	}
	return true
}

// pack appends column's nibbles within out's capacity, unless it holds a byte
// that the alphabet lacks.
func (a *alphabet) pack(out, column []byte) ([]byte, bool) {
	pairs := len(column) / 2
	low, high := column[:pairs], column[len(column)-pairs:][:pairs]
	nibbles := out[len(out):][:pairs]
	for i := range nibbles {
		first, second := a.codes[low[i]], a.codes[high[i]]
		if first|second >= absent {
			return nil, false
		}
		nibbles[i] = first | second<<4
	}
	out = out[:len(out)+pairs]
	if len(column)%2 == 1 {
		middle := a.codes[column[pairs]]
		return append(out, middle), middle != absent
	}
	return out, true
}

func (a *alphabet) unpack(column, nibbles []byte) {
	pairs := len(column) / 2
	low, high := column[:pairs], column[len(column)-pairs:][:pairs]
	for i, pair := range nibbles[:pairs] {
		low[i] = a.symbols[pair&15]
		high[i] = a.symbols[pair>>4]
	}
	if len(column)%2 == 1 {
		column[pairs] = a.symbols[nibbles[pairs]&15]
	}
}
