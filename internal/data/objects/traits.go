package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/dsort/dsort/internal/data/location"
)

// traits are the ways in which a store differs from S3 without saying so. The zero value describes S3.
type traits struct {
	// unconditional says that the store ignores or refuses a completion's If-None-Match, as Google's and older
	// Ceph do.
	unconditional bool
	// hidesUploads says that the store does not list uploads by a prefix of their keys.
	hidesUploads bool
	// untried says that the user may not write the object that would tell, so the store may be unconditional.
	untried bool
}

// knownTraits holds the traits of each bucket that this process has written to. Whoever takes the map may use it.
var knownTraits = func() chan map[string]traits {
	known := make(chan map[string]traits, 1)
	known <- map[string]traits{}
	return known
}()

// traitsAt returns the traits of an object's bucket. The first call tries them out on a hidden object beside that one.
func (s Store) traitsAt(object location.Object) (traits, error) {
	var known map[string]traits
	select {
	case known = <-knownTraits:
	case <-s.Context.Done():
		return traits{}, context.Cause(s.Context)
	}
	defer func() { knownTraits <- known }()
	if found, isKnown := known[object.Bucket]; isKnown {
		return found, nil
	}
	dir, _ := path.Split(object.Key)
	found, err := s.tryTraits(object.WithKey(dir), HiddenPrefix+"probe-"+rand.Text())
	switch {
	case err == nil:
		known[object.Bucket] = found
	case errors.Is(err, fs.ErrPermission): // the user may have the right to write the object itself, and no other
		found.untried = true
		return found, nil
	}
	return found, err
}

// tryTraits begins an upload to a key that is taken, looks for it in a listing, and completes it with the condition.
func (s Store) tryTraits(dir location.Object, name string) (found traits, err error) {
	u := s.NewUpload(dir.WithKey(dir.Key + name))
	u.traits = &traits{}
	if err := s.Put(u.Name, nil); err != nil {
		return found, err
	}
	defer func() {
		cleaning, done := s.ForCleanUp()
		defer done()
		if s.Context.Err() == nil {
			cleaning = s
		}
		err = errors.Join(err, u.Discard())
		if u.published { // the key has two versions
			err = errors.Join(err, UnlessVersionsStay(cleaning.RemoveAll(u.Name)))
		} else {
			err = errors.Join(err, cleaning.Erase(u.Name))
		}
	}()
	if err := u.PutPart(s.Context, 1, []byte{0}); err != nil {
		return found, err
	}
	switch err := s.ask("write", u.Name, u.completion(true)); {
	case err == nil || errors.Is(err, errors.ErrUnsupported) || u.hasKey(s):
		found.unconditional = true
		u.published = !errors.Is(err, errors.ErrUnsupported)
	case !errors.Is(err, ErrCondition) && !errors.Is(err, fs.ErrNotExist):
		return found, err
	}
	found.hidesUploads, err = s.hidesUploads(u.Name)
	return found, err
}

// hidesUploads reports whether an upload is missing from the listing of a prefix of its key.
func (s Store) hidesUploads(prefix location.Object) (bool, error) {
	u := s.NewUpload(prefix.WithKey(prefix.Key + "-listed"))
	u.traits = &traits{}
	if err := u.Begin(); err != nil {
		return false, err
	}
	listed, err := s.uploads(prefix)
	if willNotList(err) { // a note would be of no use to this user
		return false, u.Discard()
	}
	isListed := slices.ContainsFunc(listed, func(id UploadID) bool { return id.Key == u.Name.Key })
	return err == nil && !isListed, errors.Join(err, u.Discard())
}
