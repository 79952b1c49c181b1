package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const sortLinesElsewhere = "dsort sorts only records of one width; use GNU sort or DuckDB"

// Random bytes of these lengths pass for text with a chance below 1 in 10^14.
const (
	shortestText       = 48  // that is UTF-8, or nearly all ASCII
	shortestLegacyText = 320 // in any other encoding that has ASCII's control characters
)

const numberCharacter, wordCharacter = `[0-9,;. \t\r\n-]`, `[\w",;. \t\r\n-]`

// shortTable matches numbers, or words and numbers. These few characters show that a file is text even if it is shorter
// than shortestText, the more so if it ends in a line feed: random bytes match with a chance below 1 in 10^11.
var shortTable = regexp.MustCompile(
	fmt.Sprintf(`^(%[1]s{10,}|%[1]s{8,}\n|%[2]s{21,}|%[2]s{17,}\n)$`, numberCharacter, wordCharacter))

// isControl reports whether a byte is one that text does not hold. Logs have escapes, and Hive puts 1 between fields.
func isControl(b byte) bool {
	return b == 0x7f || b < ' ' && strings.IndexByte("\t\n\f\r\x1b\x01", b) < 0
}

// isText reports whether the data is text, beyond what chance could explain.
func isText(data []byte) bool {
	if len(data) < shortestText {
		return shortTable.Match(data)
	}
	if slices.ContainsFunc(data, isControl) {
		return false
	}
	beyondASCII := 0
	for _, b := range data {
		if b >= utf8.RuneSelf {
			beyondASCII++
		}
	}
	return len(data) >= shortestLegacyText || beyondASCII <= len(data)/20 || utf8.Valid(data)
}

// excerpt is a piece of a text file.
type excerpt struct {
	offset int64
	text   []byte
}

// fits reports whether cutting the text into records of a size keeps its lines whole, and apart.
func (e excerpt) fits(size int) bool {
	return !e.hasLines(size) || e.hasLinesOf(size) || e.hasInnerLineFeeds(size)
}

// hasLines reports whether the text has line ends. One line feed within a record or two is not enough, since a record
// that is padded with letters may have it in a binary field.
func (e excerpt) hasLines(size int) bool {
	lineFeed := []byte("\n")
	count := bytes.Count(e.text, lineFeed)
	return count > 1 || count == 1 && (len(e.text) >= 2*size || bytes.HasSuffix(e.text, lineFeed))
}

// hasLinesOf reports whether the last byte of each record is a line feed, and no other is.
func (e excerpt) hasLinesOf(size int) bool {
	column := int(e.offset % int64(size))
	for _, b := range e.text {
		column++
		if (b == '\n') != (column == size) {
			return false
		}
		if column == size {
			column = 0
		}
	}
	return true
}

// hasInnerLineFeeds reports whether all records have their line feeds in the same columns, and do not end in one. Such
// a byte is part of a field, as in a binary counter whose upper byte is 10.
func (e excerpt) hasInnerLineFeeds(size int) bool {
	if len(e.text) < 2*size || e.text[size-1-int(e.offset%int64(size))] == '\n' {
		return false
	}
	for i, b := range e.text[size:] {
		if (b == '\n') != (e.text[i] == '\n') {
			return false
		}
	}
	return true
}

// lineWidth returns the length of the lines of text that starts a file, or zero if they have several lengths.
func lineWidth(head []byte) int {
	width := bytes.IndexByte(head, '\n') + 1
	if width == 0 || !(excerpt{text: head}).hasLinesOf(width) {
		return 0
	}
	return width
}

// describe says what text is that does not fit records of a size.
func (e excerpt) describe(size int) *foreign {
	switch width := lineWidth(e.text); {
	case e.offset > 0:
		return &foreign{fmt.Sprintf("text whose lines do not all have %d bytes", size), sortLinesElsewhere}
	case width == 0:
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
