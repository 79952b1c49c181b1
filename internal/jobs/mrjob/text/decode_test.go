package text

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func gzipOf(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func zstdOf(t *testing.T, text string) string {
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	return string(w.EncodeAll([]byte(text), nil))
}

// countedWords returns the words that a built-in job finds in a file, or why it fails.
func countedWords(t *testing.T, d *Decoder, name, content string) (words string, failure error) {
	in := Reader{
		Split: (&file{text: content}).split(t, d.Encoding, 0, len(content)), Compression: CompressionOf(name),
		Decoder: d, MaxWord: 1 << 20, Fail: func(err error) { failure = err },
	}
	for word := range in.Words() {
		words += string(word) + " "
	}
	return words, failure
}

func TestFilesAreDecodedByTheirNames(t *testing.T) {
	const utf16 = "\xff\xfea\x00 \x00b\x00"
	d := &Decoder{MaxWindow: 1 << 20}
	for name, content := range map[string]string{
		"w.txt.gz": gzipOf(t, "a b"), "W.GZ": gzipOf(t, "\ufeffa b"), "members.gz": gzipOf(t, "a ") + gzipOf(t, "b"),
		"w.zst": zstdOf(t, "a b"), "frames.Zst": zstdOf(t, "a ") + zstdOf(t, "b"),
		"utf16": utf16, "utf16.gz": gzipOf(t, utf16), "x.gz/plain": "a b",
	} {
		if words, err := countedWords(t, d, name, content); words != "a b " || err != nil {
			t.Errorf("%s has the words %q; %v", name, words, err)
		}
	}
	if words, err := countedWords(t, d, "empty.gz", ""); words != "" || err != nil {
		t.Errorf("an empty file has the words %q; %v", words, err)
	}
}

func TestWhatIsNotTextIsRefusedWithTheCause(t *testing.T) {
	const text = "some words to count\n"
	d, gz, zst := &Decoder{MaxWindow: 1 << 20}, gzipOf(t, text), zstdOf(t, text)
	refuses := func(name, content, cause string) {
		if _, err := countedWords(t, d, name, content); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s of %d bytes: got %v, want %q", name, len(content), err, cause)
		}
	}
	for name, whole := range map[string]string{"w.gz": gz, "w.zst": zst} {
		for size := 1; size < len(whole); size++ {
			refuses(name, whole[:size], "cut short")
			refuses(name, whole+whole[:size], "cut short")
		}
		refuses(name, text, "that its name says")
		refuses(name, whole[:len(whole)-1]+"?", "damaged")
	}
	refuses("wide.zst", zstdOf(t, strings.Repeat(text, 100_000)), "needs a window of")
	refuses("unmarked", "a\x00 \x00b\x00", "NUL characters")
	refuses("unmarked.gz", gzipOf(t, "a\x00 \x00b\x00"), "NUL characters")
	refuses("unnamed", gz, "NUL characters")
}
