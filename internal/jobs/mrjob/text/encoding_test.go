package text

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func mustParse(t *testing.T, name string) Encoding {
	t.Helper()
	e, err := ParseEncoding(name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestEncodingsAreKnownByTheirNamesAndAliases(t *testing.T) {
	for want, names := range map[string]string{
		"UTF-8": "utf8 UTF-8", "ISO-8859-1": "latin1 Latin-1 iso-8859-1", "windows-1252": "cp1252 Windows-1252",
		"Shift_JIS": "sjis", "GBK": "gbk gb2312", "IBM437": "cp437", "US-ASCII": "us-ascii ASCII ANSI_X3.4-1968",
		"UTF-16": "utf16", "UTF-16LE": "utf-16le", "KOI8-R": "koi8-r", "macintosh": "mac", Binary: "Binary",
	} {
		for name := range strings.FieldsSeq(names) {
			// A worker gets the standard name, and must find the same encoding by it.
			if e := mustParse(t, name); e.String() != want || mustParse(t, e.Name) != e {
				t.Errorf("%s is %v, want %s", name, e, want)
			}
		}
	}
	for _, name := range []string{"klingon", "utf-7", "iso-2022-kr", "x-user-defined"} {
		if e, err := ParseEncoding(name); err == nil {
			t.Errorf("%s is taken for %v", name, e)
		}
	}
}

func TestTextIsDecodedOrRefusedAtItsOffset(t *testing.T) {
	long := strings.Repeat("ab", 5000)
	for _, c := range []struct{ encoding, raw, text, refusal string }{
		{encoding: "utf-8", raw: "é語𐐀\ufffd", text: "é語𐐀\ufffd"},
		{encoding: "utf-8", raw: "caf\xe9 na\xefve", refusal: "invalid UTF-8 at offset 103;"},
		{encoding: "utf-8", raw: "語\xe8\xaa", refusal: "invalid UTF-8 at offset 103;"},
		{encoding: "utf-8", raw: long + "é\xed\xa0\x80", refusal: "at offset 10102;"},
		{encoding: "utf-8", raw: "é\x00", refusal: "NUL characters, one of them at offset 102,"},
		{encoding: Binary, raw: "\xe9\x00", text: "\xe9\x00"},
		{encoding: "latin1", raw: "caf\xe9", text: "café"},
		{encoding: "latin1", raw: "\xe9\x00", refusal: "at offset 101,"},
		{encoding: "cp1252", raw: long + "\x9c\x81", refusal: "invalid windows-1252 at offset 10101;"},
		{encoding: "us-ascii", raw: "a\xe9", refusal: "at offset 101;"},
		{encoding: "sjis", raw: "\x8c\xea", text: "語"},
		{encoding: "sjis", raw: "\x8c\xea\x8c", refusal: "at offset 102;"},
		{encoding: "iso-2022-jp", raw: "\x1b$B8l\x1b(Ba", text: "語a"},
		{encoding: "gb18030", raw: "a\x84\x31\xa4\x37b", text: "a\ufffdb"},
		{encoding: "utf-16le", raw: "\xfd\xffa\x00\xfd\xff", text: "\ufffda\ufffd"},
		{encoding: "utf-16le", raw: "\xfd\xffa\x00\x00\xd8a\x00", refusal: "invalid UTF-16LE at offset 104;"},
		{encoding: "utf-16be", raw: "\x00a\x00", refusal: "at offset 102;"},
		{encoding: "utf-16", raw: "a\x00", refusal: "no byte order mark"},
	} {
		for _, raw := range []io.Reader{
			strings.NewReader(c.raw), iotest.OneByteReader(strings.NewReader(c.raw)),
			iotest.DataErrReader(strings.NewReader(c.raw)),
		} {
			text, err := io.ReadAll(mustParse(t, c.encoding).decode(raw, 100))
			isRead := err == nil && string(text) == c.text
			if c.refusal == "" && !isRead || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%.20q in %s gave %.20q and %v", c.raw, c.encoding, text, err)
			}
		}
	}
}

func TestAByteOrderMarkCountsForMoreThanTheJobsEncoding(t *testing.T) {
	d := &Decoder{Encoding: mustParse(t, "latin1"), MaxWindow: 1 << 20}
	for _, content := range []string{
		"\xe9", "\ufeffé", "\xff\xfe\xe9\x00", "\xfe\xff\x00\xe9",
		"\xff\xfe\x00\x00\xe9\x00\x00\x00", "\x00\x00\xfe\xff\x00\x00\x00\xe9",
	} {
		files := map[string]string{"w": content, "w.gz": gzipOf(t, content), "w.zst": zstdOf(t, content)}
		for name, saved := range files {
			if words, err := countedWords(t, d, name, saved); words != "é " || err != nil {
				t.Errorf("%q as %s has the words %q; %v", content, name, words, err)
			}
		}
	}
	_, err := countedWords(t, &Decoder{}, "w.gz", gzipOf(t, "\ufeffcaf\xe9 "))
	if !strings.Contains(fmt.Sprint(err), "invalid UTF-8 at offset 6 of the decompressed data") {
		t.Errorf("got %v", err)
	}
}
