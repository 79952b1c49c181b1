package input

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const sortLinesElsewhere = "dsort sorts only records of one width; use GNU sort or DuckDB"

// Random bytes of these lengths pass for text with a chance below 1 in 10^14.
const (
	shortestText       = 48  // that is UTF-8, or nearly all ASCII
	shortestLegacyText = 400 // in any other encoding that has ASCII's control characters
)

// leastJudgedRecord is the size from which records can be told from text. Shorter ones with skewed or sorted keys take
// so few values that they look like characters.
const leastJudgedRecord = 3

// linesPerStray is how many lines excuse one control byte. Binary fields have far more control bytes than line ends.
const linesPerStray = 4

const numberCharacter, wordCharacter = `[0-9,;. \t\r\n-]`, `[\w",;. \t\r\n-]`

// shortTable matches numbers, or words and numbers. These few characters show that a file is text even if it is shorter
// than shortestText, the more so if it ends in a line feed: random bytes match with a chance below 1 in 10^11.
var shortTable = regexp.MustCompile(
	fmt.Sprintf(`^(%[1]s{10,}|%[1]s{8,}\n|%[2]s{21,}|%[2]s{17,}\n)$`, numberCharacter, wordCharacter))

// isControl reports whether a byte is one that text does not hold. Logs have escapes, Hive separates fields with the
// bytes 1 to 3, and ASCII has separators of its own for records and fields.
func isControl(b byte) bool {
	return b == 0x7f || b < ' ' && strings.IndexByte("\t\n\v\f\r\x1b\x01\x02\x03\x1e\x1f", b) < 0
}

// excerpt is a piece of a file that may be text.
type excerpt struct {
	offset  int64
	text    []byte
	lineEnd byte
}

// newExcerpt takes lines to end in a line feed, unless another byte that can end lines is clearly more frequent.
func newExcerpt(offset int64, text []byte) excerpt {
	const clearLead = 3
	e := excerpt{offset, text, '\n'}
	needed := e.lines() + clearLead
	for _, lineEnd := range []byte("\r\x1e\x00") {
		if count := bytes.Count(text, []byte{lineEnd}); count >= needed {
			e.lineEnd = lineEnd
			needed = count + 1
		}
	}
	return e
}

func (e excerpt) lines() int { return bytes.Count(e.text, []byte{e.lineEnd}) }

// isText reports whether the excerpt is text, beyond what chance could explain.
func (e excerpt) isText() bool {
	if len(e.text) < shortestText {
		return shortTable.Match(e.text)
	}
	var strays, printable, beyondASCII int
	for _, b := range e.text {
		switch {
		case b >= utf8.RuneSelf:
			beyondASCII++
		case isControl(b) && b != e.lineEnd:
			strays++
		case b >= ' ':
			printable++
		}
	}
	// A long excerpt may have cut a character in two, and so has a few invalid bytes.
	invalid := len(e.text) - len(bytes.ToValidUTF8(e.text, nil))
	isUnicode := beyondASCII <= len(e.text)/20 || invalid <= len(e.text)/shortestLegacyText
	if e.lineEnd == 0 {
		// Binary records are full of NULs, as padding and in small integers, so such rows must be plain text.
		isPlain := isUnicode && strays == 0 && printable+beyondASCII > len(e.text)/2
		return isPlain && !bytes.Contains(e.text, []byte{0, 0})
	}
	return strays*linesPerStray <= e.lines() && (isUnicode || len(e.text) >= shortestLegacyText)
}

// misfit says what the text is if cutting it into records of a size would split its lines or join them, and otherwise
// returns nil.
func (e excerpt) misfit(size int) *foreign {
	switch {
	case size < leastJudgedRecord:
		return nil
	case excerpt{e.offset, e.text, '\n'}.hasLinesOf(size) && bytes.Contains(e.text, []byte("\n")):
		return nil
	case !e.hasLines(size) && e.offset == 0 && isOneLineJSON(e.text, size):
		return &foreign{"JSON", exportFirst}
	case !e.hasLines(size) || e.hasLinesOf(size) || e.hasInnerLineEnds(size) || e.lineEnd == 0 && e.hasNULFields(size):
		return nil
	}
	switch width := bytes.IndexByte(e.text, e.lineEnd) + 1; {
	case e.offset > 0:
		return &foreign{fmt.Sprintf("text whose lines do not all have %d bytes", size), sortLinesElsewhere}
	case !e.hasLinesOf(width):
		return &foreign{"text with lines of many lengths, such as CSV", sortLinesElsewhere}
	case width == strippedSize && size == strippedSize+1:
		return &foreign{
			"ASCII records that have lost their CRs in a text-mode copy",
			fmt.Sprintf("copy it again as binary, or use --record-size %d", width),
		}
	default:
		return &foreign{fmt.Sprintf("text with lines of %d bytes", width), fmt.Sprintf("use --record-size %d", width)}
	}
}

// hasLines reports whether the text has line ends. One line end within a record or two is not enough, since a record
// that is padded with letters may have that byte in a binary field.
func (e excerpt) hasLines(size int) bool {
	count := e.lines()
	return count > 1 || count == 1 && (len(e.text) >= 2*size || e.text[len(e.text)-1] == e.lineEnd)
}

// column returns the place that a byte of the text has within its record.
func (e excerpt) column(i, size int) int { return int((e.offset + int64(i)) % int64(size)) }

// hasLinesOf reports whether the last byte of each record is a line end, and no other byte is.
func (e excerpt) hasLinesOf(size int) bool {
	for i, b := range e.text {
		if (b == e.lineEnd) != (e.column(i, size) == size-1) {
			return false
		}
	}
	return true
}

// hasInnerLineEnds reports whether all records have their line ends in the same columns, and do not end in one. Such
// a byte is part of a field, as in a binary counter whose upper byte is 10.
func (e excerpt) hasInnerLineEnds(size int) bool {
	if len(e.text) < 2*size || e.text[size-1-e.column(0, size)] == e.lineEnd {
		return false
	}
	for i, b := range e.text[size:] {
		if (b == e.lineEnd) != (e.text[i] == e.lineEnd) {
			return false
		}
	}
	return true
}

// hasNULFields reports whether the NULs belong to the fields of records. That is so if each record has equally many,
// as it does with C strings, or if they keep to a few columns, as a byte of padding does.
func (e excerpt) hasNULFields(size int) bool {
	const fewColumns = 8
	columns, counts := map[int]bool{}, map[int]bool{}
	for i, b := range e.text {
		if b == 0 {
			columns[e.column(i, size)] = true
		}
		if e.column(i, size) == 0 && i+size <= len(e.text) {
			counts[bytes.Count(e.text[i:i+size], []byte{0})] = true
		}
	}
	return len(counts) == 1 || len(columns) < min(e.lines(), fewColumns)
}

// isOneLineJSON reports whether text starts an array or an object that is not simply the first record of a size.
func isOneLineJSON(head []byte, size int) bool {
	text := bytes.TrimLeft(head, "\ufeff \t")
	if len(text) == 0 || text[0] != '{' && text[0] != '[' || json.Valid(head[:min(size, len(head))]) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	for tokens := 0; ; tokens++ {
		if _, err := decoder.Token(); err != nil {
			return tokens > 1 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
		}
	}
}

// isUTF16 reports whether a file starts with UTF-16 text in a byte order, other than lines of one record each. Random
// bytes pass with a chance below 1 in 10^12, since they soon have a surrogate that is not one of a pair.
func isUTF16(head []byte, order binary.ByteOrder, size int) bool {
	const byteOrderMark, leastASCII = 0xfeff, 8
	units := make([]uint16, len(head)/2)
	for i := range units {
		units[i] = order.Uint16(head[2*i:])
	}
	// narrow has one byte for each unit, so that its lines can be measured as those of other text are.
	narrow := bytes.Repeat([]byte("?"), len(units))
	ascii := 0
	for i := 0; i < len(units); i++ {
		switch unit := rune(units[i]); {
		case unit < utf8.RuneSelf && isControl(byte(unit)):
			return false
		case unit < utf8.RuneSelf:
			narrow[i] = byte(unit)
			ascii++
		case utf16.IsSurrogate(unit) && i+1 < len(units):
			i++
			if utf16.DecodeRune(unit, rune(units[i])) == utf8.RuneError {
				return false
			}
		}
	}
	if ascii < leastASCII {
		return false
	}
	if units[0] == byteOrderMark {
		return true
	}
	// Counters have a NUL beside a small byte too, but not in most of their pairs of bytes.
	text := newExcerpt(0, narrow)
	return ascii > len(units)/2 && text.lines() > 1 && (size%2 != 0 || text.misfit(size/2) != nil)
}
