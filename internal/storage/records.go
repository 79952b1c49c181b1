package storage

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/record"
)

// HeadSize is how much of a file's start CheckRecords needs.
const HeadSize = 4096

// strippedSize is what is left of a gensort ASCII record when its CR is removed.
const strippedSize = 99

// CheckRecordFiles refuses the first file that does not hold whole records of the layout.
func (d FS) CheckRecordFiles(files []Input, layout record.Layout) error {
	_, err := d.InspectRecordFiles(files, layout)
	return err
}

// InspectRecordFiles is CheckRecordFiles, and also returns a warning about the first file that has
// the size of whole records but looks like something else.
func (d FS) InspectRecordFiles(files []Input, layout record.Layout) (warning string, err error) {
	buffer := make([]byte, HeadSize)
	for i, file := range files {
		// A request for each of a million objects would take longer than their sort.
		if file.IsObject() && i > 0 && file.Size%int64(layout.Size) == 0 && file.Size%strippedSize != 0 {
			continue
		}
		head, from := buffer[:min(file.Size, HeadSize)], FS{}
		if file.IsObject() {
			from = d
		}
		err := file.Use(from, Access{Random: true}, func(r Reader) error { return r.ReadAt(head, 0) })
		if err != nil && file.IsObject() {
			return "", err
		} else if err != nil {
			return "", unreadable(file.Path, err)
		}
		if err := CheckRecords(file.Path, file.Size, head, layout); err != nil {
			return "", err
		}
		if kind, advice := otherFormat(head, layout); kind != "" && warning == "" {
			warning = fmt.Sprintf("warning: %s looks like %s, and cutting it into %d-byte records scrambles it; %s",
				file.Path, kind, layout.Size, advice)
		}
	}
	return warning, nil
}

// CheckRecords refuses data of the given size, starting with head, that is not whole records.
func CheckRecords(name string, size int64, head []byte, layout record.Layout) error {
	if layout.Size == record.Gensort.Size && size%strippedSize == 0 && lineWidth(head) == strippedSize {
		return fmt.Errorf("%s has lines of %d bytes: its records have lost their CRs, as in a text-mode copy; "+
			"copy it again as binary, or pass --record-size %d", name, strippedSize, strippedSize)
	}
	rest := size % int64(layout.Size)
	if rest == 0 {
		return nil
	}
	cause := "it is cut short or needs another --record-size"
	if kind, advice := otherFormat(head, layout); kind != "" {
		cause = "it looks like " + kind + "; " + advice
	}
	return fmt.Errorf("%s has %d bytes, which leaves a remainder of %d after its %d-byte records; %s",
		name, size, rest, layout.Size, cause)
}

// packedFormats are known by the bytes that their files start with.
var packedFormats = []struct{ magic, name string }{
	{"\x1f\x8b\x08", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd7zXZ\x00", "xz"}, {"\x04\x22\x4d\x18", "lz4"},
	{"BZh91AY", "bzip2"}, {"PK\x03\x04", "zip"}, {"PAR1\x15", "Parquet"},
}

// otherFormat says what data that starts with head seems to be, if not records of the layout.
func otherFormat(head []byte, layout record.Layout) (kind, advice string) {
	for _, format := range packedFormats {
		if bytes.HasPrefix(head, []byte(format.magic)) {
			return "a " + format.name + " file", "unpack it first"
		}
	}
	switch width := lineWidth(head); {
	case width == unevenLines:
		return "text with lines of many lengths, such as CSV",
			"dsort sorts only records of one width; use GNU sort or DuckDB"
	case width > 0 && layout.Size%width != 0:
		return fmt.Sprintf("text with lines of %d bytes", width), fmt.Sprintf("pass --record-size %d", width)
	}
	return "", ""
}

const unevenLines = -1

// lineWidth returns the length of head's lines, or unevenLines, or zero if it is not lines of text.
func lineWidth(head []byte) int {
	isControl := func(b byte) bool { return b < ' ' && b != '\n' && b != '\r' && b != '\t' }
	width := bytes.IndexByte(head, '\n') + 1
	if width == 0 || slices.ContainsFunc(head, isControl) {
		return 0
	}
	for line := range bytes.Lines(head) {
		if len(line) > width || len(line) < width && line[len(line)-1] == '\n' {
			return unevenLines
		}
	}
	return width
}
