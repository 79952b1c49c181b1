package objects

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/data/location"
)

// Probe proves that the store takes every kind of request that an output needs: a part, a completion, a read and a
// removal, and with moves, a copy. A job that found out at its end would have worked for nothing. The small
// objects that Probe writes have keys that start with prefix, and it removes them.
func (s Store) Probe(prefix location.Object, moves bool) (err error) {
	content := []byte(rand.Text())
	object := prefix.WithKey(prefix.Key + "probe-" + string(content))
	u := s.NewUpload(object)
	if err := u.PutPart(s.Context, 1, content); err != nil {
		return errors.Join(err, u.Discard())
	}
	if err := u.Publish(false); err != nil {
		return errors.Join(err, u.Discard())
	}
	defer func() {
		cleaning, done := s.ForCleanUp()
		defer done()
		if err == nil {
			cleaning = s
		}
		err = errors.Join(err, cleaning.Erase(object))
	}()
	if !moves {
		return nil
	}
	moved := object.WithKey(object.Key + "-moved")
	if err := s.Move(object, moved, false); err != nil {
		return fmt.Errorf("%w; replacing a result needs UploadPartCopy", err)
	}
	object = moved
	return s.expect(object, content)
}

// expect reads a small object back. Copies carry no checksum, and stores have garbled them under some settings.
func (s Store) expect(object location.Object, content []byte) error {
	info, err := s.Head(object)
	if err != nil {
		return err
	}
	found := make([]byte, len(content))
	r := s.Open(object, info, 0, 0)
	if err := errors.Join(r.ReadAt(found, 0), r.Close()); err != nil {
		return err
	}
	if !bytes.Equal(found, content) {
		return fmt.Errorf("the store has changed the bytes of %v as it copied them; write to a new place", object)
	}
	return nil
}
