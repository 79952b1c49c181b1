package output

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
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

// objectDraft is the Draft of an object. It is an upload, which gives no key to its parts until it is completed.
type objectDraft struct {
	upload  *objects.Upload
	files   disk.FS
	options DraftOptions
	name    location.Object
	// staged says that the object has its options.StagingKey.
	staged, published bool
}

func (objectForm) newDraft(d disk.FS, path string, options DraftOptions) (Draft, error) {
	key := location.ObjectAt(cmp.Or(options.StagingKey, path))
	upload := d.Store().NewTaggedUpload(key, cmp.Or(options.Stage.tag, objects.NewTag()))
	draft := &objectDraft{upload: upload, files: d, options: options, name: location.ObjectAt(path)}
	if options.Size > 0 { // a store that refuses the object does so before any of it is made
		return draft, upload.Begin()
	}
	return draft, nil
}

// Expect lets the draft choose the size of its parts.
func (d *objectDraft) Expect(size int64) error {
	d.options.Size = size
	return nil
}

// NewWriter returns the upload's one writer, which keeps to options.Memory.
func (d *objectDraft) NewWriter(ctx context.Context, options disk.WriterOptions) (*disk.Writer, error) {
	part, buffers, err := planParts(d.options.Size, options.Memory, options.Unit)
	if err != nil {
		return nil, fmt.Errorf("cannot write %v: %w", d.upload.Name, err)
	}
	put := func(ctx context.Context, piece []byte, offset int64) error {
		return d.upload.PutPart(ctx, int(offset/part)+1, piece)
	}
	return disk.NewWriter(ctx, options, int(part), buffers, put)
}

func (d *objectDraft) fill(write func(io.Writer) error) error {
	memory := max(d.options.Memory, UploadMemory(d.options.Size, 0))
	w, err := d.NewWriter(d.files.Context(), disk.WriterOptions{Memory: memory, Meter: &meter.Meter{}})
	if err != nil {
		return err
	}
	if err = write(w); err == nil {
		err = w.Flush()
	}
	return errors.Join(err, w.Close())
}

func (d *objectDraft) complete(replace bool) error {
	return asExists(d.upload.Publish(replace), d.upload.Name.String())
}

func (d *objectDraft) Finish() (err error) {
	if d.options.StagingKey != "" && !d.staged {
		err = d.complete(false)
		d.staged = err == nil
	}
	return err
}

func (d *objectDraft) stamp(place Stamp) (Stamp, error) {
	return objectStamp(place, d.upload.Info()), nil
}

// Publish replaces an earlier object in one request, so that an interruption leaves one of the two objects whole.
func (d *objectDraft) Publish(replace bool) error {
	err := d.Finish()
	switch {
	case err != nil:
	case !d.staged:
		err = d.complete(replace)
	case d.upload.Name != d.name:
		err = asExists(d.files.Store().Move(d.upload.Name, d.name, replace), d.name.String())
	}
	d.published = err == nil
	return err
}

func (d *objectDraft) Discard() error {
	if d.published {
		return nil
	}
	return errors.Join(d.upload.Discard(), d.upload.Retract())
}
