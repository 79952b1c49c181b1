package input

import (
	"io"
	"os"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
)

// ReadExisting lets use read any part of the file or the object that writing to path would replace.
// It fails with fs.ErrNotExist if there is none.
func ReadExisting(d disk.FS, path string, use func(*io.SectionReader) error) error {
	existing := File{Path: path}
	if location.IsObject(path) {
		info, err := d.Store().Head(location.ObjectAt(path))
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
