package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// HiddenPrefix starts the names of the objects that dsort writes for its own use.
	HiddenPrefix = ".dsort-"

	defaultStallTimeout = 2 * time.Minute
	// FirstPause is the longest pause before the second attempt at a request. Each further pause may be twice as long.
	FirstPause = 50 * time.Millisecond
	// CleanUpTimeout bounds the clean-up after an interruption. The next job clears what is left.
	CleanUpTimeout = 2 * time.Second
	// SmallAtOnce hides the round trips of many small requests.
	SmallAtOnce = 32
	// A store gives each request a small part of a fast link, so many large requests also run at once.
	leastAtOnce     = 16
	mostAtOnce      = 256
	atOncePerThread = 4
)

// LargeAtOnce returns how many large requests keep the link of a worker with this number of threads busy.
func LargeAtOnce(threads int) int { return min(max(atOncePerThread*threads, leastAtOnce), mostAtOnce) }

// Store makes requests until its Context ends.
type Store struct {
	Context context.Context
	// StallTimeout is for how long a request is tried again while it makes no progress.
	StallTimeout time.Duration
	Counter      *Counter
}

// ask makes a request. The operation and the object are for its error.
func (s Store) ask(op string, object location.Object, request func(Client) error) error {
	if object.Bucket == "" {
		return fmt.Errorf("cannot %s %v: it names no bucket; write it like s3://bucket/prefix", op, object)
	}
	defer s.Counter.wait()()
	s.StallTimeout = cmp.Or(s.StallTimeout, defaultStallTimeout)
	client, err := connect(s)
	if err == nil {
		err = request(client)
	}
	switch {
	case err == nil:
		return nil
	case s.Context.Err() != nil:
		return context.Cause(s.Context)
	}
	return fmt.Errorf("cannot %s %v: %w", op, object, err)
}

// ForCleanUp returns a copy of the store whose context ends a moment after the original's.
func (s Store) ForCleanUp() (_ Store, done func()) {
	s.Context, done = parallel.Outlast(s.Context, CleanUpTimeout, nil)
	return s, done
}

// Each visits the objects that start with a prefix, until visit returns an error. fs.SkipAll ends it
// without one.
func (s Store) Each(prefix location.Object, visit func(Info) error) error {
	for token, more := "", true; more; more = token != "" {
		var page []Info
		err := s.ask("list", prefix, func(c Client) (err error) {
			page, token, err = c.List(prefix, token)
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

func (s Store) all(prefix location.Object) (all []Info, _ error) {
	err := s.Each(prefix, func(info Info) error {
		all = append(all, info)
		return nil
	})
	return all, err
}

// allPages returns the whole of a listing that goes by markers.
func allPages[Entry Info | UploadID](
	s Store, op string, prefix location.Object, list func(Client, location.Object, Marker) ([]Entry, Marker, error),
) (all []Entry, _ error) {
	for from := (Marker{}); ; {
		var page []Entry
		var next Marker
		err := s.ask(op, prefix, func(c Client) (err error) {
			page, next, err = list(c, prefix, from)
			return err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if next == (Marker{}) {
			return all, nil
		}
		from = next
	}
}

// Head describes an object, or fails with fs.ErrNotExist.
func (s Store) Head(object location.Object) (info Info, _ error) {
	err := s.ask("inspect", object, func(c Client) (err error) {
		info, err = c.Head(object)
		return err
	})
	return info, err
}

// Put writes a small object with one request.
func (s Store) Put(object location.Object, data []byte) error {
	return s.ask("write", object, func(c Client) error { return c.Put(object, 0, newBody(data), false) })
}
