package objects

import (
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/parallel"
)

// A store copies a part of copiedPart bytes in seconds, and copiesAtOnce copies at once hide that time.
const (
	copiedPart   = 256 << 20
	copiesAtOnce = 8
)

// Move gives an object another key in its bucket, and keeps its tag. Stores cannot rename, so the store copies the
// object, and then the original is removed. Unless it may replace another object, Move fails with ErrCondition if there
// is one.
func (s Store) Move(from, to location.Object, replace bool) error {
	source, err := s.Head(from)
	if err != nil {
		return err
	}
	if err := AgainAfterConflict(func() error { return s.copy(source, to, replace) }); err != nil {
		return err
	}
	copied, err := s.Head(to)
	if err != nil {
		return err
	}
	if copied.Size != source.Size {
		return fmt.Errorf("the store has copied %d of the %d bytes of %v to %v", copied.Size, source.Size, from, to)
	}
	return s.Erase(from)
}

func (s Store) copy(source Info, to location.Object, replace bool) error {
	u := &Upload{Name: to, store: s, tag: source.Tag, source: Copied}
	err := u.copyParts(source)
	if err == nil {
		err = u.Publish(replace)
	}
	return errors.Join(err, u.Discard())
}

func (u *Upload) copyParts(source Info) error {
	partSize := max(copiedPart, parallel.DivideUp(source.Size, MaxParts))
	u.parts = make([]Part, parallel.DivideUp(source.Size, partSize))
	return parallel.Each(u.store.Context, copiesAtOnce, len(u.parts), func(_, i int) error {
		id, err := u.begin(u.store)
		if err != nil {
			return err
		}
		offset := int64(i) * partSize
		part := &u.parts[i]
		part.Number = i + 1
		return u.store.ask("copy an object to", u.Name, func(c Client) (err error) {
			part.ETag, err = c.CopyPart(id, part.Number, source, offset, min(partSize, source.Size-offset))
			return err
		})
	})
}
