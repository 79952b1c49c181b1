package input

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/parallel"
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

// filesAtOnce hides the round trips to an object store or a file server.
const filesAtOnce = 16

// CheckRecordFiles refuses the first file that does not hold the wanted records.
func CheckRecordFiles(d disk.FS, files []File, want Records) error {
	buffers := make([][HeadSize]byte, min(filesAtOnce, disk.OpenFiles(), len(files)))
	// The files of a batch are read in any order, so their errors are kept in order to report the first file's.
	for batch := range slices.Chunk(files, 64*filesAtOnce) {
		refusals := make([]error, len(batch))
		err := parallel.Each(d.Context(), len(buffers), len(batch), func(thread, i int) error {
			refusals[i] = checkRecordFile(d, batch[i], want, buffers[thread][:])
			return refusals[i]
		})
		for _, refusal := range refusals {
			if refusal != nil {
				return refusal
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkRecordFile(d disk.FS, file File, want Records, buffer []byte) error {
	if file.Size == 0 || want.Raw && file.Size%int64(want.Size) == 0 {
		return nil
	}
	// A file is read through the page cache, and the read does not count as the job's.
	from := disk.FS{}
	if file.IsObject() {
		from = d
	}
	var found *foreign
	err := file.Use(from, Access{Random: true}, func(r Reader) (err error) {
		found, err = want.inspect(r, file.Size, buffer)
		return err
	})
	if _, isFileError := errors.AsType[*fs.PathError](err); isFileError {
		return unreadable(file.Path, err)
	} else if err != nil {
		return err
	}
	return want.refusal(file.Path, file.Size, found)
}

// inspect returns what a file holds in place of the records, or nil. It reads the start of the file into buffer. If
// that is text, it also reads the middle and the end, since lines of one length may give way to others.
func (r Records) inspect(file Reader, size int64, buffer []byte) (*foreign, error) {
	buffer = buffer[:min(size, HeadSize)]
	if err := file.ReadAt(buffer, 0); err != nil {
		return nil, err
	}
	if found := r.inspectHead(buffer); found != nil || size <= HeadSize || !newExcerpt(0, buffer).isText() {
		return found, nil
	}
	for _, offset := range []int64{(size - HeadSize) / 2, size - HeadSize} {
		if err := file.ReadAt(buffer, offset); err != nil {
			return nil, err
		}
		piece := newExcerpt(offset, buffer)
		if found := piece.misfit(r.Size); found != nil && piece.isText() {
			return found, nil
		}
	}
	return nil, nil
}

// inspectHead returns what data that starts with head holds in place of the records, or nil.
func (r Records) inspectHead(head []byte) *foreign {
	if isUTF16(head, binary.LittleEndian, r.Size) || isUTF16(head, binary.BigEndian, r.Size) {
		return &foreign{"UTF-16 text", sortLinesElsewhere}
	}
	if start := newExcerpt(0, head); start.isText() {
		return start.misfit(r.Size)
	}
	return formatOf(head)
}

// Check refuses data of the given size, starting with head, that is not the wanted records.
func (r Records) Check(name string, size int64, head []byte) error {
	return r.refusal(name, size, r.inspectHead(head))
}

// refusal returns the error, if any, for data of a size, given the foreign format that was found in it.
func (r Records) refusal(name string, size int64, found *foreign) error {
	rest := size % int64(r.Size)
	switch {
	case rest == 0 && (r.Raw || found == nil):
		return nil
	case rest == 0:
		return fmt.Errorf("%s looks like %s, not %d-byte records; %s. To take it as such records anyway, use --raw",
			name, found.kind, r.Size, found.advice)
	}
	cause := "it is cut short or needs another --record-size"
	if found != nil {
		cause = "it looks like " + found.kind + "; " + found.advice
	}
	return fmt.Errorf("%s has %d bytes, which leaves a remainder of %d after its %d-byte records; %s",
		name, size, rest, r.Size, cause)
}
