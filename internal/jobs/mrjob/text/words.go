package text

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// stretch is how much text is searched for words at a time.
const stretch = 4096

const (
	softHyphen              = '\u00ad'
	zeroWidthSpace          = '\u200b'
	zeroWidthNonJoiner      = '\u200c'
	zeroWidthJoiner         = '\u200d'
	mongolianVowelSeparator = '\u180e'
	// firstMark is the lowest combining mark. A word with nothing from there on is in NFC.
	firstMark = '\u0300'
)

// extendsWord reports whether r belongs to a word that it follows, although it starts none.
func extendsWord(r rune) bool { return r >= firstMark && unicode.IsMark(r) || isInvisible(r) }

// isInvisible reports whether r is one of the format characters that Unicode's rules for word boundaries pass over.
func isInvisible(r rune) bool {
	return r >= softHyphen && unicode.Is(unicode.Cf, r) &&
		r != zeroWidthSpace && !unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// isLayoutHint reports whether r only guides line breaks or the direction of text, so that a word is the same without
// it. The other invisible characters choose the shapes of letters, and are a part of the spelling.
func isLayoutHint(r rune) bool {
	return isInvisible(r) && r != zeroWidthNonJoiner && r != zeroWidthJoiner && r != mongolianVowelSeparator
}

// wordScanner finds words in UTF-8, and puts them in NFC without layout hints. A word is a letter and all the letters,
// marks and invisible characters that follow it. Bytes that are not valid UTF-8 separate words.
type wordScanner struct {
	scanner *bufio.Scanner
	chunk   []byte // no word crosses its ends
	at      int
	// inWord is 1 if the byte before at belongs to a word. spilled has a bit for each byte from at on that is part of
	// the same character as that byte.
	inWord, spilled uint64
	edges           [stretch + 64 + 2]uint32
	openWord        uint32

	mayCompose bool // the words in hand may not be in NFC
	hasHints   bool // they may have layout hints
	composed   []byte
}

// newWordScanner returns the words of r. A word of more than maxWord bytes may fail with bufio.ErrTooLong.
func newWordScanner(r io.Reader, expected int64, maxWord int) *wordScanner {
	w := &wordScanner{scanner: newScanner(r, expected, maxWord+utf8.UTFMax)}
	w.scanner.Split(cutBetweenWords)
	return w
}

// cutBetweenWords is a bufio.SplitFunc. It takes all of data except a last word that may continue after it.
func cutBetweenWords(data []byte, atEOF bool) (advance int, chunk []byte, err error) {
	if !atEOF {
		data = wholeCharacters(data)
		before := bytes.TrimRightFunc(data, func(r rune) bool { return unicode.IsLetter(r) || extendsWord(r) })
		word := bytes.TrimLeftFunc(data[len(before):], extendsWord)
		data = data[:len(data)-len(word)]
	}
	if len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

// Err returns the error that ended the words early, if any.
func (w *wordScanner) Err() error { return w.scanner.Err() }

// Next returns some more words, each as two edges: the offsets in text of its start and of its end.
// They are valid until the next call. After the last, text is nil.
func (w *wordScanner) Next() (text []byte, edges []uint32) {
	if w.at >= len(w.chunk) {
		// After a failed read, the scanner's last chunk may end within a word.
		if !w.scanner.Scan() || w.scanner.Err() != nil {
			return nil, nil
		}
		w.chunk = w.scanner.Bytes()
		w.at = 0
	}
	w.edges[0] = w.openWord
	w.mayCompose = w.mayCompose && w.inWord == 1
	w.hasHints = w.hasHints && w.inWord == 1
	n := w.findEdges(int(w.inWord), min(w.at+stretch, len(w.chunk)))
	switch {
	case w.inWord == 0:
	case w.at >= len(w.chunk):
		w.edges[n] = uint32(len(w.chunk))
		w.inWord = 0
		n++
	default:
		n--
		w.openWord = w.edges[n]
	}
	if (w.mayCompose || w.hasHints) && n > 0 {
		return w.compose(w.edges[:n])
	}
	return w.chunk, w.edges[:n]
}

// compose returns the words in NFC without hints: where they lie if they are so already, and otherwise as a copy.
func (w *wordScanner) compose(edges []uint32) ([]byte, []uint32) {
	if all := w.chunk[edges[0]:edges[len(edges)-1]]; !w.hasHints && norm.NFC.QuickSpan(all) == len(all) {
		return w.chunk, edges
	}
	w.composed = w.composed[:0]
	for i := 1; i < len(edges); i += 2 {
		start := len(w.composed)
		word := w.chunk[edges[i-1]:edges[i]]
		if w.hasHints && bytes.ContainsFunc(word, isLayoutHint) {
			word = bytes.Join(bytes.FieldsFunc(word, isLayoutHint), nil)
		}
		w.composed = append(w.composed, norm.NFC.Bytes(word)...)
		edges[i-1] = uint32(start)
		edges[i] = uint32(len(w.composed))
	}
	return w.composed, edges
}

// findEdges appends the edges before end to the first n, and returns the new count. It works on 64 bytes at a time,
// with a bit for each, so that hardly any branch depends on the length of a word.
func (w *wordScanner) findEdges(n, end int) int {
	for ; w.at < end; w.at += 64 {
		rest := w.chunk[w.at:]
		var letters uint64
		var hasOthers bool
		if len(rest) >= 64 {
			letters, hasOthers = asciiLetters((*[64]byte)(rest))
		} else {
			var padded [64]byte
			copy(padded[:], rest)
			letters, hasOthers = asciiLetters(&padded)
		}
		if hasOthers {
			letters = w.addOthers(letters, rest)
		}
		changes := letters ^ (letters<<1 | w.inWord)
		w.inWord = letters >> 63
		next := n + bits.OnesCount64(changes)
		at := uint32(w.at)
		for ; n < next; n += 8 {
			eight := (*[8]uint32)(w.edges[n:]) // any edges beyond next are overwritten later
			eight[0], changes = takeLowest(changes, at)
			eight[1], changes = takeLowest(changes, at)
			eight[2], changes = takeLowest(changes, at)
			eight[3], changes = takeLowest(changes, at)
			eight[4], changes = takeLowest(changes, at)
			eight[5], changes = takeLowest(changes, at)
			eight[6], changes = takeLowest(changes, at)
			eight[7], changes = takeLowest(changes, at)
		}
		n = next
	}
	return n
}

// takeLowest returns the offset that the lowest bit of changes stands for, and the other bits.
func takeLowest(changes uint64, at uint32) (edge uint32, rest uint64) {
	return at + uint32(bits.TrailingZeros64(changes)), changes & (changes - 1)
}

// asciiLetters returns a bit for each byte that is an ASCII letter, and whether any is not ASCII.
func asciiLetters(block *[64]byte) (letters uint64, hasOthers bool) {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	var all uint64
	for i := 0; i < len(block); i += 8 {
		eight := binary.LittleEndian.Uint64(block[i:])
		all |= eight
		lower := eight&^tops | 0x20*ones
		// The top bit of each byte is set if it is at least a, not above z, and ASCII.
		found := (lower + (0x80-'a')*ones) &^ (lower + (0x7f-'z')*ones) &^ eight & tops
		letters = letters>>8 | (found*0x0002040810204081)&(0xff<<56)
	}
	return letters, all&tops != 0
}

// addOthers adds to letters a bit for each of the first 64 bytes that belongs to a word but is not ASCII.
func (w *wordScanner) addOthers(letters uint64, text []byte) uint64 {
	letters |= w.spilled
	w.spilled = 0
	for i := 0; i < min(len(text), 64); {
		r, size := utf8.DecodeRune(text[i:])
		belongs := size > 1 && unicode.IsLetter(r)
		if size > 1 && !belongs && (letters<<1|w.inWord)>>i&1 == 1 && extendsWord(r) {
			belongs = true
			w.hasHints = w.hasHints || isLayoutHint(r)
		}
		if belongs {
			own := uint64(1)<<size - 1
			letters |= own << i
			w.spilled = own >> (64 - i)
			w.mayCompose = w.mayCompose || r >= firstMark
		}
		i += size
	}
	return letters
}
