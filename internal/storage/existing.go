package storage

import (
	"io"
	"os"

	"github.com/dsort/dsort/internal/objects"
)

// ReadExisting lets use read any part of the file or the object that writing to path would replace.
// It fails with fs.ErrNotExist if there is none.
func (d FS) ReadExisting(path string, use func(*io.SectionReader) error) error {
	existing := Input{Path: path}
	if IsObject(path) {
		info, err := d.Store().Head(objects.At(path))
		if err != nil {
			return err
		}
		existing.Size, existing.Device, existing.etag = info.Size, storeDevice, info.ETag
	} else {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		existing.Size, existing.ModTime = info.Size(), info.ModTime().UnixNano()
	}
	return existing.Use(d, Access{Random: true}, func(r Reader) error {
		return use(io.NewSectionReader(wholeReads{r}, 0, existing.Size))
	})
}
