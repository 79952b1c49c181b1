package storage

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dsort/dsort/internal/record"
)

// HeadSize is how much of a file's start CheckRecords needs.
const HeadSize = 4096

// strippedSize is what is left of a gensort ASCII record when its CR is removed.
const strippedSize = 99

// CheckRecordFiles refuses the first file that does not hold whole records of the layout.
func CheckRecordFiles(files []Input, layout record.Layout) error {
	buf := make([]byte, HeadSize)
	for _, file := range files {
		f, err := os.Open(file.Path)
		if err != nil {
			return unreadable(file.Path, err)
		}
		n, err := f.ReadAt(buf, 0)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return unreadable(file.Path, err)
		}
		if err := CheckRecords(file.Path, file.Size, buf[:n], layout); err != nil {
			return err
		}
	}
	return nil
}

// CheckRecords refuses data of the given size, starting with head, that is not whole records.
func CheckRecords(name string, size int64, head []byte, layout record.Layout) error {
	if layout.Size == record.Gensort.Size && size%strippedSize == 0 && isStripped(head) {
		return fmt.Errorf("%s has lines of %d bytes: its records have lost their CRs, as in a text-mode copy; "+
			"copy it again as binary, or pass --record-size %d", name, strippedSize, strippedSize)
	}
	if rest := size % int64(layout.Size); rest != 0 {
		return fmt.Errorf("%s has %d bytes, which leaves a remainder of %d after its %d-byte records; "+
			"it is cut short or needs another --record-size", name, size, rest, layout.Size)
	}
	return nil
}

// isStripped reports whether head is text with a line feed after every 98 bytes and nowhere else.
func isStripped(head []byte) bool {
	for i, b := range head {
		if (b == '\n') != (i%strippedSize == strippedSize-1) || (b < ' ' && b != '\n') {
			return false
		}
	}
	return len(head) >= strippedSize
}
