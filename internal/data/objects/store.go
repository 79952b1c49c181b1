// Package objects lists, reads and uploads the objects of a store such as S3. It tries each request again while that
// may help, and leaves the making of one request to a [Client].
package objects

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	defaultPatience = 2 * time.Minute
	// CleanUpPatience bounds the clean-up after an interruption. The next job clears what is left.
	CleanUpPatience = 2 * time.Second
	// SmallAtOnce hides the round trips of many small requests.
	SmallAtOnce = 32
	// A store gives each request a small part of a fast link, so large ones too are many at once.
	leastAtOnce, mostAtOnce, atOncePerThread = 16, 256, 4
)

// LargeAtOnce returns how many large requests keep the link of a worker with so many threads busy.
func LargeAtOnce(threads int) int { return min(max(atOncePerThread*threads, leastAtOnce), mostAtOnce) }

// Store makes requests until its Context ends.
type Store struct {
	Context context.Context
	// Patience is for how long a request is tried again while it makes no progress.
	Patience time.Duration
	Counter  *Counter
}

func (s Store) patience() time.Duration { return cmp.Or(s.Patience, defaultPatience) }

// ForCleanUp returns a store that outlasts this one's context by a moment.
func (s Store) ForCleanUp() (_ Store, done func()) {
	s.Context, done = parallel.Outlast(s.Context, CleanUpPatience, nil)
	return s, done
}

// Each visits the objects that start with a prefix, until visit returns an error. fs.SkipAll is none.
func (s Store) Each(prefix location.Object, visit func(Info) error) error {
	for token, more := "", true; more; more = token != "" {
		var page []Info
		err := s.ask(asPut, "list", prefix, func(t *try) error {
			found, next, err := t.List(t, prefix, token)
			if err == nil {
				page, token = found, next
			}
			return err
		})
		for i := 0; i < len(page) && err == nil; i++ {
			err = visit(page[i])
		}
		if errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Head describes an object, or fails with fs.ErrNotExist.
func (s Store) Head(object location.Object) (info Info, _ error) {
	err := s.ask(asGet, "inspect", object, func(t *try) (err error) {
		info, err = t.Head(t, object)
		return err
	})
	return info, err
}

// Put writes a small object with one request.
func (s Store) Put(object location.Object, data []byte) error {
	return s.send(object, data, func(t *try, body Body) error { return t.Put(t, object, 0, body, false) })
}

// Remove removes an object, if it is there.
func (s Store) Remove(object location.Object) error {
	return unlessGone(s.ask(asFree, "remove", object, func(t *try) error { return t.Delete(t, object) }))
}

// RemoveAll removes the objects that start with a prefix, and aborts such uploads.
func (s Store) RemoveAll(prefix location.Object) error {
	var keys []string
	err := s.Each(prefix, func(info Info) error {
		keys = append(keys, info.Key)
		return nil
	})
	if err != nil {
		return err
	}
	err = parallel.Each(s.Context, SmallAtOnce, len(keys), func(_, i int) error {
		return s.Remove(prefix.WithKey(keys[i]))
	})
	return errors.Join(err, s.AbortUploads(prefix, func(string) bool { return true }))
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
