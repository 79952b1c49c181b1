package record

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// MaxKeys is the most typed keys that a layout has.
	MaxKeys = 16
	// maxTypedBytes bounds the windows that are prepared for typed keys. Plain bytes need none.
	maxTypedBytes = 4096
)

// class is how a field's bytes are read. Its value starts the name of the type.
type class string

const (
	rawBytes class = "bytes"
	unsigned class = "u"
	signed   class = "i"
	float    class = "f"
)

// field is one typed key.
type field struct {
	offset, size int
	class        class
	littleEndian bool
	descending   bool
}

var typeName = regexp.MustCompile(`^(bytes\d+|[ui]8|[ui]16[lb]e|[uif](32|64)[lb]e)$`)

// parseField reads OFFSET:TYPE[:desc].
func parseField(text string) (f field, _ error) {
	words := strings.Split(strings.ToLower(strings.TrimSpace(text)), ":")
	f.descending = len(words) == 3 && words[2] == "desc"
	if len(words) != 2 && !f.descending {
		return f, fmt.Errorf("key %q is not OFFSET:TYPE[:desc]; write it like 8:i64le:desc or 0:bytes4", text)
	}
	offset, err := strconv.ParseUint(words[0], 10, 31)
	if err != nil || offset >= MaxSize {
		return f, fmt.Errorf("key %q does not start with an offset from 0 to %d", text, MaxSize-1)
	}
	name := words[1]
	if !typeName.MatchString(name) {
		return f, fmt.Errorf("key %q has no known type; use bytesN, u8, i8, "+
			"or one of u16, u32, u64, i16, i32, i64, f32 and f64 followed by le or be", text)
	}
	digits := strings.IndexAny(name, "0123456789")
	f.offset = int(offset)
	f.class = class(name[:digits])
	f.littleEndian = strings.HasSuffix(name, "le")
	f.size, err = strconv.Atoi(strings.TrimRight(name[digits:], "lbe"))
	if err != nil || f.size < 1 || f.size > MaxSize {
		return f, fmt.Errorf("key %q does not have 1 to %d bytes", text, MaxSize)
	}
	if f.class != rawBytes {
		f.size /= 8
	}
	return f, nil
}

func (f field) String() string {
	width := f.size
	byteOrder := ""
	direction := ""
	if f.class != rawBytes {
		width *= 8
	}
	if f.littleEndian {
		byteOrder = "le"
	} else if f.class != rawBytes && f.size > 1 {
		byteOrder = "be"
	}
	if f.descending {
		direction = ":desc"
	}
	return fmt.Sprintf("%d:%s%d%s%s", f.offset, f.class, width, byteOrder, direction)
}

// place returns where in a record the field has its i-th most significant byte.
func (f field) place(i int) int {
	if f.littleEndian {
		return f.offset + f.size - 1 - i
	}
	return f.offset + i
}

// fields is a compound key. Its first field is the most significant.
type fields []field

// parseFields reads keys between commas.
func parseFields(text string) (list fields, _ error) {
	if n := strings.Count(text, ",") + 1; n > MaxKeys {
		return nil, fmt.Errorf("%d keys are more than the %d allowed; join neighbouring ones as bytesN", n, MaxKeys)
	}
	for one := range strings.SplitSeq(text, ",") {
		f, err := parseField(one)
		if err != nil {
			return nil, err
		}
		list = append(list, f)
	}
	if list.size() > maxTypedBytes && !list.arePlain() {
		return nil, fmt.Errorf("the keys have %d bytes; only a single ascending one may have more than %d",
			list.size(), maxTypedBytes)
	}
	return list, nil
}

func (list fields) String() string {
	texts := make([]string, len(list))
	for i, f := range list {
		texts[i] = f.String()
	}
	return strings.Join(texts, ",")
}

func (list fields) size() (bytes int) {
	for _, f := range list {
		bytes += f.size
	}
	return bytes
}

// arePlain reports whether the key is one stretch of bytes that compare as they lie.
func (list fields) arePlain() bool {
	f := list[0]
	return len(list) == 1 && !f.descending && !f.littleEndian && (f.class == rawBytes || f.class == unsigned)
}
