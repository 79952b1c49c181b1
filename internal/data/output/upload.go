package output

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// Parts of usualPart bytes take few requests, and parts beyond largePart bytes would save few more.
	usualPart      = 16 << 20
	largePart      = 64 << 20
	maxPartBuffers = 16
)

// UploadMemory returns the least memory in which an object of a size can be written, with one part on its way while the
// next is filled. The unit is disk.WriterOptions.Unit.
func UploadMemory(size int64, unit int) int64 { return disk.WriterMemory(int(leastPart(size)), unit) }

func leastPart(size int64) int64 {
	return max(disk.AlignUp(parallel.DivideUp(size, objects.MaxParts)), objects.MinPart)
}

// planParts returns the size of an object's parts, and how many buffers for them fit. A size of zero is unknown. All
// parts but the last have one size, which some stores demand.
func planParts(size, memory int64, unit int) (part int64, buffers int, _ error) {
	spare := int64(disk.AlignUp(unit))
	part = largePart
	if size > 0 { // a small object has a few parts all the same, so that it is sent while it is made
		part = min(max(memory/8, usualPart), largePart, size/4)
	}
	part = max(disk.AlignDown(min(part, memory/2-spare)), leastPart(size))
	switch {
	case part > objects.MaxPart:
		return 0, 0, fmt.Errorf("%s is more than one object can hold: %w", humanize.Bytes(uint64(size)), syscall.EFBIG)
	case part > objects.MinPart && UploadMemory(size, unit) > memory:
		return 0, 0, fmt.Errorf("%w: an object of %s needs two parts of %s in memory; "+
			"raise --memory, or write a prefix",
			syscall.EFBIG, humanize.Bytes(uint64(size)), humanize.Bytes(uint64(part)))
	}
	return part, int(min(max(memory/(part+spare), 2), maxPartBuffers)), nil
}

// Upload is a disk.Output that writes an object.
type Upload struct {
	*objects.Upload
	size int64 // the expected size
}

// NewUpload starts an object. The size is an estimate, or zero if it is unknown.
func NewUpload(d disk.FS, path string, size int64) *Upload {
	return &Upload{d.Store().NewUpload(location.ObjectAt(path)), size}
}

// NewWriter returns the upload's one writer, which keeps to options.Memory.
func (u *Upload) NewWriter(ctx context.Context, options disk.WriterOptions) (*disk.Writer, error) {
	part, buffers, err := planParts(u.size, options.Memory, options.Unit)
	if err != nil {
		return nil, fmt.Errorf("cannot write %v: %w", u.Name, err)
	}
	put := func(ctx context.Context, piece []byte, offset int64) error {
		return u.PutPart(ctx, int(offset/part)+1, piece)
	}
	return disk.NewWriter(ctx, options, int(part), buffers, put)
}

// Publish gives the object its key. Unless it may replace another, it fails with an ExistsError if there is one.
func (u *Upload) Publish(replace bool) error {
	err := u.Upload.Publish(replace)
	if errors.Is(err, objects.ErrCondition) {
		return &ExistsError{u.Name.String()}
	}
	return err
}
