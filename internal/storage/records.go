package storage

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/record"
)

// HeadSize is how much of a file's start Records.Check needs.
const HeadSize = 4096

// strippedSize is what is left of a gensort ASCII record when its CR is removed.
const strippedSize = 99

// Records says what each input of a sort must hold.
type Records struct {
	record.Layout
	// Raw accepts any whole records, even if they look like text of another width or like a known format.
	Raw bool `json:"raw,omitempty"`
}

// headsAtOnce hides the round trips to an object store or a file server.
const headsAtOnce = 16

// CheckRecordFiles refuses the first file that does not hold the wanted records.
func (d FS) CheckRecordFiles(files []Input, want Records) error {
	for batch := range slices.Chunk(files, 64*headsAtOnce) {
		refusals := make([]error, len(batch))
		err := parallel.Each(d.context(), min(headsAtOnce, OpenFiles()), len(batch), func(_, i int) error {
			refusals[i] = d.checkRecordFile(batch[i], want)
			return refusals[i]
		})
		if err != nil {
			return cmp.Or(cmp.Or(refusals...), err)
		}
	}
	return nil
}

func (d FS) checkRecordFile(file Input, want Records) error {
	if file.Size == 0 || want.Raw && file.Size%int64(want.Size) == 0 {
		return nil
	}
	// A file is read through the page cache, and the read does not count as the job's.
	from := FS{}
	if file.IsObject() {
		from = d
	}
	head := make([]byte, min(file.Size, HeadSize))
	err := file.Use(from, Access{Random: true}, func(r Reader) error { return r.ReadAt(head, 0) })
	switch {
	case err == nil:
		return want.Check(file.Path, file.Size, head)
	case file.IsObject():
		return err
	}
	return unreadable(file.Path, err)
}

// Check refuses data of the given size, starting with head, that is not the wanted records.
func (r Records) Check(name string, size int64, head []byte) error {
	if !r.Raw && r.Size == record.Gensort.Size && size%strippedSize == 0 && lineWidth(head) == strippedSize {
		return fmt.Errorf("%s has lines of %d bytes: its records have lost their CRs, as in a text-mode copy; "+
			"copy it again as binary, or pass --record-size %d", name, strippedSize, strippedSize)
	}
	kind, advice := otherFormat(head, r.Layout)
	rest := size % int64(r.Size)
	if rest == 0 && (r.Raw || kind == "") {
		return nil
	}
	if rest == 0 {
		return fmt.Errorf("%s looks like %s, and cutting it into %d-byte records would scramble it; %s, or pass --raw",
			name, kind, r.Size, advice)
	}
	cause := "it is cut short or needs another --record-size"
	if kind != "" {
		cause = "it looks like " + kind + "; " + advice
	}
	return fmt.Errorf("%s has %d bytes, which leaves a remainder of %d after its %d-byte records; %s",
		name, size, rest, r.Size, cause)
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
