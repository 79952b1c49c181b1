package input

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/dsort/dsort/internal/data/record"
)

// rows joins more rows than a head holds.
func rows(row func(i int) string) string {
	var text strings.Builder
	for i := 0; text.Len() < 2*HeadSize; i++ {
		text.WriteString(row(i))
	}
	return text.String()
}

func table(separator, lineEnd string) string {
	return rows(func(i int) string {
		return fmt.Sprint(i*i, separator, "name", strings.Repeat("x", i*7%11), separator, i%13, lineEnd)
	})
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// eachCut checks the data as a short file, a longer one, and one that is longer than a head.
func eachCut(data string, judge func(size int, err error)) {
	for _, size := range []int{300, 1000, 8000} {
		judge(size, Records{Layout: record.Gensort}.Check("f", int64(size), []byte(data[:min(size, HeadSize)])))
	}
}

func TestTextOfEveryKindIsRefused(t *testing.T) {
	csv := table(",", "\n")
	for name, c := range map[string]struct{ data, says string }{
		"a vertical tab":        {csv[:50] + "\v" + csv[50:], "CSV"},
		"a stray NUL":           {csv[:50] + "\x00" + csv[50:], "CSV"},
		"a stray bell":          {csv[:50] + "\a" + csv[50:], "CSV"},
		"unit separators":       {table("\x1f", "\n"), "CSV"},
		"record separators":     {table("\x1f", "\x1e"), "CSV"},
		"hive's collections":    {table("\x01a\x02b\x03", "\n"), "CSV"},
		"CR only":               {table(",", "\r"), "CSV"},
		"CR only, of one width": {rows(func(i int) string { return fmt.Sprintf("%039d\r", i) }), "--record-size 40"},
		"NUL rows":              {table(",", "\x00"), "CSV"},
		"NUL rows in UTF-8":     {table(",名前,", "\x00"), "CSV"},
		"UTF-16LE":              {inUTF16(binary.LittleEndian, csv), "UTF-16"},
		"UTF-16BE":              {inUTF16(binary.BigEndian, table(",😀", "\r\n")), "UTF-16"},
		"UTF-16 with a header":  {inUTF16(binary.LittleEndian, "\ufeff名前,値\n"+csv), "UTF-16"},
		"a JSON array":          {"[" + rows(func(i int) string { return fmt.Sprintf(`{"id":%d},`, i) }), "JSON"},
		"JSON numbers":          {"[" + rows(func(i int) string { return fmt.Sprint(i, ", ") }), "JSON"},
		"one long JSON string":  {`{"data": "` + strings.Repeat("QUJD", HeadSize), "JSON"},
	} {
		eachCut(c.data, func(size int, err error) {
			if err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%s, %d bytes: got %v, want %q", name, size, err, c.says)
			}
		})
	}
}

func TestRecordsThatResembleTextAreTaken(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pad := func(text, with string) string { return text + strings.Repeat(with, 100-len(text)) }
	name := func(i int) string { return "name" + strings.Repeat("x", i*7%11) }
	integers := func(width, least, most int) func(int) string {
		return func(int) string {
			return string(binary.LittleEndian.AppendUint64(nil, uint64(least+random.IntN(most-least+1)))[:width])
		}
	}
	for kind, row := range map[string]func(int) string{
		"CR-ended records":    func(i int) string { return fmt.Sprintf("%99d\r", i) },
		"NUL-ended records":   func(i int) string { return fmt.Sprintf("%99d\x00", i) },
		"fields in lines":     func(i int) string { return fmt.Sprintf("%-99s\n", name(i)+"\x1ea\x1eb\x1e\x1f") },
		"UTF-16 records":      func(i int) string { return inUTF16(binary.LittleEndian, fmt.Sprintf("%49d\n", i)) },
		"JSON records":        func(i int) string { return pad(fmt.Sprintf(`{"id":%d}`, i), " ") },
		"text after brackets": func(i int) string { return pad(fmt.Sprintf("[%d] %s", i, name(i)), " ") },
		"zero padding":        func(i int) string { return pad(name(i), "\x00") },
		"a byte of padding":   func(i int) string { return pad(strings.Repeat("k", 99+i%3/2), "\x00") },
		"C strings":           func(i int) string { return pad(name(i)+"\x00", " ") },
		"a counter":           func(i int) string { return pad(string([]byte{0, 0, 0, byte(i)}), "k") },
		"bytes in a cycle":    func(i int) string { return string([]byte{byte(i % 3)}) },
		"bytes to 3":          integers(1, 0, 3),
		"bytes to 10":         integers(1, 1, 10),
		"bytes to 100":        integers(1, 1, 100),
		"16 bits to 13":       integers(2, 1, 13),
		"16 bits to 100":      integers(2, 1, 100),
		"16 bits to 1000":     integers(2, 0, 1000),
		"32 bits to 100":      integers(4, 0, 100),
		"32 bits to 2^24":     integers(4, 1<<16, 1<<24),
	} {
		eachCut(rows(row), func(size int, err error) {
			if err != nil {
				t.Errorf("%s, %d bytes: %v", kind, size, err)
			}
		})
	}
}
