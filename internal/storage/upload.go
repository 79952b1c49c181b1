package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// These are S3's limits. All parts but the last have one size, which some stores demand.
	MinPart, MaxParts = 5 << 20, 10_000
	maxPart           = 5 << 30
	// A part of usualPart takes few requests, and one beyond largePart would save little more.
	usualPart, largePart = 16 << 20, 64 << 20
	maxPartBuffers       = 16
	// abortPatience bounds the clean-up after an interruption. The next job clears what is left.
	abortPatience = 2 * time.Second
)

// UploadMemory returns the least memory in which an object of a size can be written, with one part on its way while the
// next is filled. Unit is as in WriterOptions.
func UploadMemory(size int64, unit int) int64 { return WriterMemory(int(leastPart(size)), unit) }

func leastPart(size int64) int64 { return max(AlignUp((size+MaxParts-1)/MaxParts), MinPart) }

// planParts returns the size of an object's parts, and how many buffers for them fit. A size of zero is unknown.
func planParts(size, memory int64, unit int) (part int64, buffers int, _ error) {
	spare := int64(AlignUp(unit))
	part = largePart
	if size > 0 { // a small object has a few parts all the same, so that it is sent while it is made
		part = min(max(memory/8, usualPart), largePart, size/4)
	}
	part = max(AlignDown(min(part, memory/2-spare)), leastPart(size))
	switch {
	case part > maxPart:
		return 0, 0, fmt.Errorf("%s is more than one object can hold: %w", humanize.Bytes(uint64(size)), syscall.EFBIG)
	case part > MinPart && UploadMemory(size, unit) > memory:
		return 0, 0, fmt.Errorf("%w: an object of %s needs two parts of %s in memory; "+
			"raise --memory, or write a prefix",
			syscall.EFBIG, humanize.Bytes(uint64(size)), humanize.Bytes(uint64(part)))
	}
	return part, int(min(max(memory/(part+spare), 2), maxPartBuffers)), nil
}

// Upload is an object on its way to a key. Until Publish, whatever has that key is untouched. It must be discarded in
// the end, which does nothing once it is published.
type Upload struct {
	fs     FS
	object Object
	tag    Tag
	size   int64 // as expected

	mu        sync.Mutex
	id        UploadID // once it has a part
	parts     []Part
	written   int64
	published bool
}

// NewUpload starts an object of about a size, which is zero if that is unknown.
func (d FS) NewUpload(path string, size int64) *Upload {
	return &Upload{fs: d, object: objectAt(path), tag: Tag(rand.Int64() | 1), size: size}
}

// NewWriter returns the upload's one writer, which keeps to options.Memory.
func (u *Upload) NewWriter(ctx context.Context, options WriterOptions) (*Writer, error) {
	part, buffers, err := planParts(u.size, options.Memory, options.Unit)
	if err != nil {
		return nil, fmt.Errorf("cannot write %v: %w", u.object, err)
	}
	return newWriter(ctx, options, int(part), buffers, func(ctx context.Context, piece []byte, offset int64) error {
		return u.putPart(u.fs.Until(ctx), int(offset/part)+1, piece)
	})
}

func (u *Upload) begin(d FS) (UploadID, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.id.ID != "" {
		return u.id, nil
	}
	err := d.ask(asPut, "write", u.object, func(t *try) (err error) {
		u.id, err = t.Begin(t, u.object, u.tag)
		return err
	})
	return u.id, err
}

func (u *Upload) putPart(d FS, number int, data []byte) error {
	switch {
	case len(data) == 0:
		return nil
	case number > MaxParts:
		return fmt.Errorf("cannot write %v: %w for %d parts; raise --memory, or write more files",
			u.object, syscall.EFBIG, MaxParts)
	}
	id, err := u.begin(d)
	if err != nil {
		return err
	}
	part := Part{Number: number}
	err = d.send(u.object, data, func(t *try, body Body) (err error) {
		part.CRC32C = body.CRC32C
		part.ETag, err = t.PutPart(t, id, number, body)
		return err
	})
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.parts, u.written = append(u.parts, part), u.written+int64(len(data))
	}
	return err
}

// Publish gives the object its key. Unless it may replace another, it fails with an ExistsError if there is one.
func (u *Upload) Publish(replace bool) (err error) {
	slices.SortFunc(u.parts, func(a, b Part) int { return cmp.Compare(a.Number, b.Number) })
	if len(u.parts) == 0 {
		err = u.fs.send(u.object, nil,
			func(t *try, body Body) error { return t.Put(t, u.object, u.tag, body, !replace) })
	} else {
		err = u.fs.ask(asPut, "write", u.object, func(t *try) error {
			t.timer.Reset(max(t.silence, u.fs.patience())) // a store may take minutes to join the parts
			return t.Complete(t, u.id, u.parts, !replace)
		})
	}
	if err != nil {
		// An earlier try may have succeeded, and its answer been lost.
		if found, headErr := u.fs.head(u.object); headErr == nil && found.Tag == u.tag {
			err = nil
		}
	}
	if u.published = err == nil; errors.Is(err, ErrCondition) {
		return &ExistsError{u.object.String()}
	}
	return err
}

// Discard aborts the upload, even if its context has ended.
func (u *Upload) Discard() error {
	if u.published || u.id.ID == "" {
		return nil
	}
	d, done := u.fs.forCleanUp()
	defer done()
	return d.abort(u.id)
}

// Retract removes the object that was published, if it is still that one.
func (u *Upload) Retract() error {
	if !u.published {
		return nil
	}
	d, done := u.fs.forCleanUp()
	defer done()
	if found, err := d.head(u.object); err != nil || found.Tag != u.tag {
		return nil
	}
	return objectForm{}.remove(d, u.object.String())
}

// forCleanUp returns an FS that outlasts this one's context by a moment.
func (d FS) forCleanUp() (_ FS, done func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.context()))
	stop := context.AfterFunc(d.context(), func() { time.AfterFunc(abortPatience, cancel) })
	return d.Until(ctx), func() {
		stop()
		cancel()
	}
}

func (d FS) abort(id UploadID) error {
	err := d.ask(asFree, "abort the upload of", id.Object, func(t *try) error { return t.Abort(t, id) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// CheckUpload finds out, before any work, whether an object could be written at a path. It leaves nothing.
func (d FS) CheckUpload(path string) error {
	u := d.NewUpload(path, 0)
	_, err := u.begin(d)
	return errors.Join(err, u.Discard())
}

// PutObject writes a small object with one request.
func (d FS) PutObject(path string, data []byte) error {
	o := objectAt(path)
	return d.send(o, data, func(t *try, body Body) error { return t.Put(t, o, 0, body, false) })
}
