package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Binary names the encoding of input whose bytes are neither converted nor checked.
const Binary = "binary"

// Encoding says how the bytes of a file become text. The zero value is UTF-8.
type Encoding struct {
	Name    string            // IANA's name, Binary, or empty for UTF-8
	charset encoding.Encoding // nil if the bytes need no conversion
}

// ParseEncoding returns the encoding that has an IANA name, or one of the aliases that web browsers know.
// The empty name means UTF-8.
func ParseEncoding(name string) (Encoding, error) {
	label := strings.Replace(strings.ToLower(name), "latin-", "latin", 1)
	switch label {
	case "":
		return Encoding{}, nil
	case Binary:
		return Encoding{Name: Binary}, nil
	case "ascii":
		label = "us-ascii" // IANA lacks this alias, and browsers take it for windows-1252
	case "utf-16", "utf16":
		// The wrong byte order would give valid text in another script, so it is not assumed.
		return Encoding{"UTF-16", unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)}, nil
	}
	for _, find := range []func(string) (encoding.Encoding, error){ianaindex.MIME.Encoding, htmlindex.Get} {
		charset, _ := find(label)
		if charset == unicode.UTF8 {
			return Encoding{}, nil
		}
		if standardName, err := ianaindex.MIME.Name(charset); err == nil {
			return Encoding{standardName, charset}, nil
		}
	}
	return Encoding{}, fmt.Errorf("unknown encoding %q; name one such as latin1, windows-1252, shift_jis or utf-16le",
		name)
}

// String returns the name that IANA prefers.
func (e Encoding) String() string {
	if e.Name == "" {
		return "UTF-8"
	}
	return e.Name
}

// CanCut reports whether a line starts after every byte 0x0a, and can be decoded without the lines before it.
func (e Encoding) CanCut() bool {
	switch e.charset {
	case nil:
		return true
	case japanese.ISO2022JP, simplifiedchinese.HZGB2312: // escape sequences switch between character sets
		return false
	}
	return string(e.encode("\n")) == "\n"
}

// encode returns nil if the encoding lacks a character of the text.
func (e Encoding) encode(text string) []byte {
	encoded, err := e.charset.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil
	}
	return encoded
}

// byteOrderMark is what starts a file that names its own encoding.
type byteOrderMark struct {
	bytes    string
	encoding Encoding
}

const longestMark = 4

// byteOrderMarks has that of UTF-32LE before that of UTF-16LE, which is a prefix of it.
var byteOrderMarks = []byteOrderMark{
	{"\xef\xbb\xbf", Encoding{}},
	{"\xff\xfe\x00\x00", Encoding{"UTF-32LE", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}},
	{"\x00\x00\xfe\xff", Encoding{"UTF-32BE", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}},
	{"\xff\xfe", Encoding{"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}},
	{"\xfe\xff", Encoding{"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}},
}

// orMarked returns the encoding of a file that starts with head, and its byte order mark. A mark overrides the job's
// encoding, unless that is Binary.
func (e Encoding) orMarked(head []byte) (Encoding, []byte) {
	for _, mark := range byteOrderMarks {
		if e.Name != Binary && strings.HasPrefix(string(head), mark.bytes) {
			return mark.encoding, head[:len(mark.bytes)]
		}
	}
	return e, nil
}

// decode returns the text as UTF-8. Reading it fails with a notTextError where the bytes, which start at an offset of
// their file, are not text in this encoding.
func (e Encoding) decode(raw io.Reader, offset int64) io.Reader {
	switch {
	case e.Name == Binary:
		return raw
	case e.charset == nil:
		return &utf8Checker{raw: raw, offset: offset}
	}
	return transform.NewReader(raw, &strictDecoder{
		Transformer: e.charset.NewDecoder(), encoding: e, offset: offset, replacement: e.encode(replacement),
	})
}

// notTextError says where a file stops being text.
type notTextError struct {
	encoding Encoding
	offset   int64
	// isNUL says that the character is NUL. That is valid, but never occurs in text, and UTF-16 without a mark is full
	// of it.
	isNUL        bool
	decompressed bool // the offset counts decompressed bytes
}

func (e *notTextError) Error() string {
	place := fmt.Sprintf("at offset %d", e.offset)
	if e.decompressed {
		place += " of the decompressed data"
	}
	if e.isNUL {
		return fmt.Sprintf("the file holds NUL characters, one of them %s, so it is not %v text; give --encoding "+
			"utf-16le if it is that, end its name in .gz or .zst if it is compressed, or give --encoding %s to "+
			"take any bytes", place, e.encoding, Binary)
	}
	return fmt.Sprintf("invalid %v %s; name the file's encoding with --encoding, such as latin1 or windows-1252, "+
		"or give --encoding %s to take any bytes", e.encoding, place, Binary)
}

var errNoByteOrder = errors.New("the file has no byte order mark; give --encoding utf-16le or utf-16be")

// utf8Checker passes on UTF-8 without copying it. It withholds all of a read in which it finds a fault.
type utf8Checker struct {
	raw    io.Reader
	offset int64 // of the first byte that is not known to be valid
	// partial is the start of a character that the last read ended in.
	partial []byte
}

func (c *utf8Checker) Read(p []byte) (int, error) {
	n, readErr := c.raw.Read(p)
	text := p[:n]
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return 0, &notTextError{offset: c.offset + int64(len(c.partial)+i), isNUL: true}
	}
	for len(c.partial) > 0 && len(text) > 0 && !utf8.FullRune(c.partial) {
		c.partial = append(c.partial, text[0])
		text = text[1:]
	}
	if utf8.FullRune(c.partial) {
		if err := c.check(c.partial); err != nil {
			return 0, err
		}
		c.partial = c.partial[:0]
	}
	whole := wholeCharacters(text)
	if err := c.check(whole); err != nil {
		return 0, err
	}
	c.partial = append(c.partial, text[len(whole):]...)
	if len(c.partial) > 0 && errors.Is(readErr, io.EOF) {
		return 0, &notTextError{offset: c.offset}
	}
	return n, readErr
}

func (c *utf8Checker) check(text []byte) error {
	if utf8.Valid(text) {
		c.offset += int64(len(text))
		return nil
	}
	_, valid, _ := encoding.UTF8Validator.Transform(make([]byte, len(text)), text, true)
	return &notTextError{offset: c.offset + int64(valid)}
}

// wholeCharacters returns UTF-8 without the start of a character that it may end in.
func wholeCharacters(text []byte) []byte {
	for back := 1; back < utf8.UTFMax && back <= len(text); back++ {
		if start := len(text) - back; !utf8.FullRune(text[start:]) {
			return text[:start]
		}
	}
	return text
}

// replacement is the character that the library's decoders put in place of invalid bytes.
const replacement = "\ufffd"

// strictDecoder fails where the library's decoder would replace invalid bytes, and at a NUL.
type strictDecoder struct {
	transform.Transformer
	encoding Encoding
	offset   int64
	// replacement is how a file spells that character on purpose, or nil if the encoding lacks it.
	replacement []byte
}

func (d *strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	if errors.Is(err, unicode.ErrMissingBOM) {
		return 0, 0, errNoByteOrder
	}
	text := dst[:written]
	at := 0
	for i := indexSuspect(text); i >= 0; i = indexSuspect(text) {
		isNUL := text[i] == 0
		// Decoding again, into just the room before the character, tells where its bytes start.
		_, before, _ := d.Transformer.Transform(text[:i], src[at:read], true)
		at += before
		if isNUL || d.replacement == nil || !bytes.HasPrefix(src[at:], d.replacement) {
			return 0, 0, &notTextError{encoding: d.encoding, offset: d.offset + int64(at), isNUL: isNUL}
		}
		text = text[i+len(replacement):]
		at += len(d.replacement)
	}
	d.offset += int64(read)
	return written, read, err
}

// indexSuspect returns where the first NUL or replacement character is, or -1.
func indexSuspect(text []byte) int { return bytes.IndexAny(text, "\x00"+replacement) }
