package text

import (
	"hash/crc32"
	"regexp"

	"golang.org/x/text/unicode/norm"

	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	encoding "golang.org/x/text/encoding/unicode"
)

func wordsOf(text string, maxWord int) (found []string, err error) {
	words := newWordScanner(strings.NewReader(text), ReadSize, maxWord)
	for chunk, edges := words.Next(); chunk != nil; chunk, edges = words.Next() {
		for pair := range slices.Chunk(edges, 2) {
			found = append(found, string(chunk[pair[0]:pair[1]]))
		}
	}
	return found, words.Err()
}

var wordPattern = regexp.MustCompile(`\pL[\pL\pM\x{200c}\x{200d}\x{180e}` + hints + `]*`)

// hints lists the layout hints by number, so that the test does not repeat the scanner's rule.
const hints = `\x{ad}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2060}-\x{2064}\x{2066}-\x{206f}\x{feff}` +
	`\x{fff9}-\x{fffb}\x{13430}-\x{1343f}\x{1bca0}-\x{1bca3}\x{1d173}-\x{1d17a}\x{e0001}\x{e0020}-\x{e007f}`

var hintPattern = regexp.MustCompile("[" + hints + "]")

func TestMarksAndJoinersBelongToTheirWord(t *testing.T) {
	for text, want := range map[string][]string{
		"हिन्दी भाषा हिन्दी":                        {"हिन्दी", "भाषा", "हिन्दी"},
		"caf\u00e9 cafe\u0301":                      {"caf\u00e9", "caf\u00e9"},
		"\u1112\u1161\u11ab \u212b":                 {"한", "\u00c5"},
		"a\u200cb c\u200d":                          {"a\u200cb", "c\u200d"},
		"\u0301a \u2764\ufe0f\u200d🔥 1\u20e3":       {"a"},
		"co\u00adop\u00ader\u00adate \u00adx\u00ad": {"cooperate", "x"},
		"a\u2060b\ufeffc\u200fd e\u00ad\u0301":      {"abcd", "\u00e9"},
		"a\u200bb\u0600c\u00a0d\u180ee":             {"a", "b", "c", "d\u180ee"},
	} {
		if got, err := wordsOf(text, 100); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+q has the words %+q, %v", text, got, err)
		}
	}
}

// checkWords compares with a regular expression, in large chunks and in the smallest that hold every word.
func checkWords(t *testing.T, text string) {
	want, longest := wordPattern.FindAllString(text, -1), 0
	for i, word := range want {
		want[i], longest = norm.NFC.String(hintPattern.ReplaceAllString(word, "")), max(longest, len(word))
	}
	for _, maxWord := range []int{longest, max(longest, 1<<20)} {
		if got, err := wordsOf(text, maxWord); err != nil || !slices.Equal(got, want) {
			t.Fatalf("with words of up to %d bytes, %.200q gave %d words and %v, want %d",
				maxWord, text, len(got), err, len(want))
		}
	}
}

func FuzzWords(f *testing.F) {
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, 'x', byte(b))
	}
	for _, text := range []string{
		"", "a", "\ufeffIt's déjà-vu\r\n", "日本語、한국어。𐐀𐐨😀x", "a\xffb\xe2\x82c\xc3", "\xf0\x90\x90", string(everyByte),
		strings.Repeat("a", 64), strings.Repeat("é", stretch), strings.Repeat("a ", stretch),
		strings.Repeat("語、", ReadSize/5),
	} {
		f.Add(text)
	}
	f.Fuzz(checkWords)
}

func TestWordsAcrossEveryBoundary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{
		"a", "Zz", "longerword", " ", "\n", "7",
		"é", "語", "𐐀", "、", "😀", "\xff", "\xe8\xaa", "\x9e", "\u0301", "\u200d", "\u093f",
		"\u00ad", "\u2060", "\u200b",
	}
	for range 100 {
		var text strings.Builder
		some := pieces[:4+random.IntN(len(pieces)-3)]
		for range random.IntN(2 * stretch) {
			text.WriteString(some[random.IntN(len(some))])
		}
		checkWords(t, text.String())
	}
}

func TestAWordBeyondTheLimitIsRefused(t *testing.T) {
	if _, err := wordsOf("a "+strings.Repeat("b", 200)+" c", 100); !errors.Is(err, bufio.ErrTooLong) {
		t.Errorf("got %v", err)
	}
}

// file counts the bytes read from it.
type file struct {
	text string
	read int
}

func (f *file) ReadAt(p []byte, offset int64) error {
	f.read += len(p)
	if copy(p, f.text[offset:]) < len(p) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (f *file) split(t *testing.T, given Encoding, start, end int) *Split {
	head := []byte(f.text[:min(len(f.text), longestMark)])
	s, err := NewSplit(f, head, given, int64(len(f.text)), int64(start), int64(end))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// splitsOf cuts a file every step bytes, and returns what view reads of each split that there is.
func splitsOf(t *testing.T, f *file, step int, view func(*Split) io.Reader) (parts []string) {
	size := len(f.text)
	for start := 0; start < max(size, 1); start += step {
		if s := f.split(t, Encoding{}, start, min(start+step, size)); s != nil {
			part, err := io.ReadAll(view(s))
			if err != nil {
				t.Fatal(err)
			}
			parts = append(parts, string(part))
		}
	}
	return parts
}

func asItIs(s *Split) io.Reader { return s }

func TestSplitsHoldEveryLineOnce(t *testing.T) {
	texts := []string{"", "\n", "\n\n\n", "a", "\ufeff", "\ufeffone\r\ntwo\r\n\r\na much longer line\nx\ny\nno end"}
	for _, text := range texts {
		for step := 1; step <= len(text)+1; step++ {
			parts := splitsOf(t, &file{text: text}, step, asItIs)
			unended := func(part string) bool { return !strings.HasSuffix(part, "\n") }
			cutInALine := slices.ContainsFunc(parts[:len(parts)-1], unended)
			if strings.Join(parts, "") != text || cutInALine || step == 1 && len(parts) < strings.Count(text, "\n") {
				t.Errorf("%q, cut every %d bytes, gave %q", text, step, parts)
			}
		}
	}
}

func TestTextIsTheSameInEveryEncoding(t *testing.T) {
	const text = "één\r\n\u0a0a two\n\ufeffthree"
	files := []string{text, "\ufeff" + text}
	for _, order := range []encoding.Endianness{encoding.LittleEndian, encoding.BigEndian} {
		encoded, err := encoding.UTF16(order, encoding.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, encoded)
	}
	for _, saved := range files {
		for step := 1; step <= len(saved); step++ {
			if got := strings.Join(splitsOf(t, &file{text: saved}, step, (*Split).Text), ""); got != text {
				t.Errorf("%q, cut every %d bytes, reads as %q", saved, step, got)
			}
		}
	}
}

func TestAGiantLineIsReadOnlyTwice(t *testing.T) {
	f := &file{text: string(bytes.Repeat([]byte("word "), 1<<20))}
	if parts := splitsOf(t, f, 10_000, asItIs); len(parts) != 1 || parts[0] != f.text || f.read > 2*len(f.text) {
		t.Errorf("%d splits read %d bytes of a file of %d", len(parts), f.read, len(f.text))
	}
}

func TestSmallSplitsReadInProportionToTheirNumber(t *testing.T) {
	for _, splits := range []int{1000, 8000} {
		f := &file{text: strings.Repeat("a line of twenty b.\n", splits)}
		if parts := splitsOf(t, f, 20, asItIs); len(parts) != splits || f.read > splits*(40+usualLine) {
			t.Errorf("%d splits read %d bytes of a file of %d", len(parts), f.read, len(f.text))
		}
	}
}

// A change to any byte of a file must change the digest of every split whose text it changes.
func TestADigestCoversAllThatTheTextDependsOn(t *testing.T) {
	view := func(text string, given Encoding, start int) (seen string, digest uint32) {
		s := (&file{text: text}).split(t, given, start, min(start+4, len(text)))
		if s == nil {
			return "", 0
		}
		s.Digest = crc32.NewIEEE()
		read, err := io.ReadAll(s.Text())
		if errors.Join(err, s.FinishDigest()) != nil {
			return "refused", 1
		}
		return string(read), s.Digest.Sum32()
	}
	texts := []string{"\ufeffné\né\ntwo\n", "\xff\xfeabcd", "\xfe\xffabcd"}
	for _, text := range texts[:2] {
		for i := range len(text) {
			texts = append(texts, text[:i]+"x"+text[i+1:], text[:i]+"\n"+text[i+1:])
		}
	}
	for _, given := range []Encoding{{}, mustParse(t, "latin1")} {
		for start := 0; start < len(texts[0]); start += 4 {
			byDigest := map[uint32]string{}
			for _, text := range texts {
				if start >= len(text) {
					continue
				}
				seen, digest := view(text, given, start)
				if other, found := byDigest[digest]; found && other != seen {
					t.Errorf("in %v, from byte %d, %q has the digest of %q", given, start, seen, other)
				}
				byDigest[digest] = seen
			}
		}
	}
}

func TestADigestIsOfTheWholeSplitHoweverMuchWasRead(t *testing.T) {
	digest := func(text string, read int64) uint32 {
		s := (&file{text: text}).split(t, Encoding{}, 0, 6)
		s.Digest = crc32.NewIEEE()
		_, err := io.CopyN(io.Discard, s, read)
		if err := errors.Join(err, s.FinishDigest()); err != nil {
			t.Fatal(err)
		}
		return s.Digest.Sum32()
	}
	whole := digest("one\ntwo\nsix", 8)
	if digest("one\ntwo\nsix", 0) != whole || digest("one\ntwo\nten", 3) != whole {
		t.Error("the same split has another digest")
	}
	if digest("one\ntwin\nsi", 3) == whole {
		t.Error("a change to the last line, past the split's range, is not seen")
	}
}
