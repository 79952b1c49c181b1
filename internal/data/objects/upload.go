package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/dsort/dsort/internal/data/location"
)

// These are S3's limits on an upload's parts. Only the last part may be smaller.
const (
	MinPart  = 5 << 20
	MaxPart  = 5 << 30
	MaxParts = 10_000
)

// Upload is an object on its way to a key. Until Publish, whatever has that key is untouched. The caller must call
// Discard in the end, which does nothing after Publish.
type Upload struct {
	Name   location.Object
	store  Store
	tag    Tag
	source PartSource

	mu        sync.Mutex
	traits    *traits // once they are known
	noted     bool
	id        UploadID // once it has begun
	parts     []Part
	written   int64
	published bool
}

// NewUpload makes no request yet.
func (s Store) NewUpload(object location.Object) *Upload { return s.NewTaggedUpload(object, NewTag()) }

// NewTaggedUpload is NewUpload for one of several objects that share a tag.
func (s Store) NewTaggedUpload(object location.Object, tag Tag) *Upload {
	return &Upload{Name: object, store: s, tag: tag}
}

// mostUploads bounds the uploads of one object, each of which ErrConflict may end.
const mostUploads = 3

// AgainAfterConflict calls a function that makes a whole upload, and calls it again if it fails with ErrConflict.
func AgainAfterConflict(upload func() error) (err error) {
	for range mostUploads {
		if err = upload(); !errors.Is(err, ErrConflict) {
			break
		}
	}
	return err
}

// Begin tells the store of the upload, which the first part would do otherwise.
func (u *Upload) Begin() error {
	_, err := u.begin(u.store)
	return err
}

func (u *Upload) begin(s Store) (UploadID, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.id.ID != "" {
		return u.id, nil
	}
	if err := u.learnTraits(s); err != nil {
		return u.id, err
	}
	if u.traits.hidesUploads {
		u.noted = true
		if err := s.Put(u.note(), nil); err != nil {
			return u.id, err
		}
	}
	err := s.ask("write", u.Name, func(c Client) (err error) {
		u.id, err = c.Begin(u.Name, u.tag, u.source)
		return err
	})
	return u.id, err
}

func (u *Upload) learnTraits(s Store) error {
	if u.traits != nil {
		return nil
	}
	found, err := s.traitsAt(u.Name)
	if err == nil {
		u.traits = &found
	}
	return err
}

// PutPart sends a part. Parts are numbered from 1. Calls may run concurrently.
func (u *Upload) PutPart(ctx context.Context, number int, data []byte) error {
	switch {
	case len(data) == 0:
		return nil
	case number > MaxParts:
		return fmt.Errorf("cannot write %v: %w for %d parts; raise --memory, or write more files",
			u.Name, syscall.EFBIG, MaxParts)
	}
	s := u.store
	s.Context = ctx
	id, err := u.begin(s)
	if err != nil {
		return err
	}
	body := newBody(data)
	part := Part{Number: number, CRC32C: new(body.CRC32C)}
	err = s.ask("write", u.Name, func(c Client) (err error) {
		part.ETag, err = c.PutPart(id, number, body)
		return err
	})
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.parts = append(u.parts, part)
		u.written += int64(len(data))
	}
	return err
}

// Info describes the object that the parts so far would make, but for its ETag.
func (u *Upload) Info() Info { return Info{Key: u.Name.Key, Size: u.written, Tag: u.tag} }

// Publish gives the object its key. Unless it may replace another, it fails with ErrCondition if there is one.
func (u *Upload) Publish(replace bool) error {
	slices.SortFunc(u.parts, func(a, b Part) int { return cmp.Compare(a.Number, b.Number) })
	if err := u.learnTraits(u.store); err != nil {
		return err
	}
	switch {
	case replace:
		return u.complete(false)
	case u.traits.untried && u.isTaken():
		return u.takenError()
	case !u.traits.unconditional:
		err := u.complete(true)
		if errors.Is(err, ErrConflict) && u.isTaken() { // another upload would be in vain
			return u.takenError()
		}
		return err
	}
	// The claim stands in for the condition: no other job can take the key between the look and the completion.
	claim, err := u.store.Claim(u.Name, fmt.Sprint(u.tag))
	if err != nil {
		return err
	}
	defer func() {
		cleaning, done := u.store.ForCleanUp()
		defer done()
		_ = claim.Release(cleaning) // a claim that is left behind times out
	}()
	switch _, err := u.store.Head(u.Name); {
	case err == nil:
		return u.takenError()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := u.complete(false); err != nil {
		return err
	}
	return claim.Check(u.store)
}

func (u *Upload) isTaken() bool {
	_, err := u.store.Head(u.Name)
	return err == nil
}

func (u *Upload) takenError() error { return fmt.Errorf("cannot write %v: %w", u.Name, ErrCondition) }

func (u *Upload) completion(exclusive bool) func(Client) error {
	return func(c Client) error {
		if len(u.parts) == 0 {
			return c.Put(u.Name, u.tag, newBody(nil), exclusive)
		}
		return c.Complete(u.id, u.parts, exclusive)
	}
}

func (u *Upload) complete(exclusive bool) error {
	err := u.store.ask("write", u.Name, u.completion(exclusive))
	// An earlier attempt may have succeeded, and its answer been lost.
	if u.published = err == nil || u.hasKey(u.store); !u.published {
		return err
	}
	_ = u.removeNote(u.store) // the object is whole, and the note goes with the next AbortUploads
	return nil
}

func (u *Upload) removeNote(s Store) error {
	if !u.noted {
		return nil
	}
	return s.Erase(u.note())
}

func (u *Upload) hasKey(s Store) bool {
	found, err := s.Head(u.Name)
	return err == nil && found.Tag == u.tag
}

// Discard aborts the upload, even if its context has ended.
func (u *Upload) Discard() error {
	if u.published {
		return nil
	}
	s, done := u.store.ForCleanUp()
	defer done()
	if u.id.ID != "" {
		if err := s.abort(u.id); err != nil {
			return err
		}
	}
	return u.removeNote(s)
}

// Retract removes the object that was published, unless another object has replaced it.
func (u *Upload) Retract() error {
	s, done := u.store.ForCleanUp()
	defer done()
	if !u.published {
		return nil
	}
	return s.eraseTagged(u.Name, u.tag)
}
