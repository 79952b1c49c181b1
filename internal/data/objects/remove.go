package objects

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// batchSize is S3's limit on the keys of one request.
	batchSize = 1000
	// S3 takes about 3,500 deletions a second under one prefix, so more batches at once would only be throttled.
	batchesAtOnce = 3
)

// ErrVersionsStay says that objects are gone from view, but that a versioned bucket still holds their data.
var ErrVersionsStay = errors.New("the bucket keeps their versions, which take space until you remove them")

// UnlessVersionsStay drops ErrVersionsStay, for a caller whose work does not depend on the space.
func UnlessVersionsStay(err error) error {
	if errors.Is(err, ErrVersionsStay) {
		return nil
	}
	return err
}

// Remove removes an object, if it is there. A versioned bucket keeps its data, as the bucket's owner wants.
func (s Store) Remove(object location.Object) error { return s.delete(object, "") }

func (s Store) delete(object location.Object, version VersionID) error {
	return unlessGone(s.ask("remove", object, func(c Client) error { return c.Delete(object, version) }))
}

// Erase is Remove for an object that dsort has made and nobody will want back. It also frees the object's space in a
// versioned bucket, if it has the right to. The key's earlier versions stay.
func (s Store) Erase(object location.Object) error {
	found, err := s.Head(object)
	if err == nil && found.Version != "" && s.delete(object, found.Version) == nil {
		_, err = s.Head(object) // an earlier version may have come into view
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.Remove(object)
}

// eraseTagged erases an object if it has the tag. It deletes the very version that it has looked at, and leaves any
// version of another writer's that then comes into view.
func (s Store) eraseTagged(object location.Object, tag Tag) error {
	found, err := s.Head(object)
	if err != nil || found.Tag != tag {
		return unlessGone(err)
	}
	if found.Version != "" && s.delete(object, found.Version) == nil {
		// A write whose answer was lost may have made a second version.
		if found, err = s.Head(object); err != nil || found.Tag != tag {
			return unlessGone(err)
		}
	}
	return s.Remove(object)
}

// EraseEach erases the objects that start with a prefix and have the tag.
func (s Store) EraseEach(prefix location.Object, tag Tag) error {
	all, err := s.all(prefix)
	if err != nil {
		return err
	}
	return parallel.Each(s.Context, SmallAtOnce, len(all), func(_, i int) error {
		return s.eraseTagged(prefix.WithKey(all[i].Key), tag)
	})
}

func everything(string) bool { return true }

// RemoveAll aborts the uploads that start with a prefix, and removes the objects that do, with all their versions. So
// the prefix must be one that dsort has made up. If only the versions stay, the error wraps ErrVersionsStay.
func (s Store) RemoveAll(prefix location.Object) error {
	current, err := s.all(prefix)
	if err != nil {
		return err
	}
	abortErr := errors.Join(s.AbortUploads(prefix, everything), s.abortNoted(prefix, current, everything))
	versions, versionsErr := s.versions(prefix)
	if versionsErr == nil {
		versionsErr = s.deleteAll(prefix, versions)
	} else if errors.Is(versionsErr, errors.ErrUnsupported) || !s.showsVersions(prefix, current) {
		versionsErr = nil // there are none to list
	}
	if len(versions) > 0 { // to delete a key that is gone would make a new version of it
		if current, err = s.all(prefix); err != nil {
			return errors.Join(abortErr, err)
		}
	}
	if err := errors.Join(abortErr, s.deleteAll(prefix, current)); err != nil || versionsErr == nil {
		return err
	}
	return fmt.Errorf("the objects under %v are removed, but %w: %w", prefix, ErrVersionsStay, versionsErr)
}

// versions returns the versions and the delete markers under a prefix.
func (s Store) versions(prefix location.Object) ([]Info, error) {
	all, err := allPages(s, "list the versions under", prefix, Client.Versions)
	return slices.DeleteFunc(all, func(info Info) bool { return info.Version == "" }), err
}

// showsVersions reports whether the first of some objects has a version, and so lies in a versioned bucket.
func (s Store) showsVersions(prefix location.Object, listed []Info) bool {
	if len(listed) == 0 {
		return false
	}
	found, err := s.Head(prefix.WithKey(listed[0].Key))
	return err == nil && found.Version != ""
}

// deleteAll deletes objects or versions in batches. What a batch leaves is deleted one by one, which gives each key its
// own retries and its own error, and serves a store that takes no batches.
func (s Store) deleteAll(prefix location.Object, all []Info) error {
	batches := slices.Collect(slices.Chunk(all, batchSize))
	return parallel.Each(s.Context, batchesAtOnce, len(batches), func(_, i int) error {
		var left []Info
		err := s.ask("remove the objects under", prefix, func(c Client) (err error) {
			left, err = c.DeleteBatch(prefix.Bucket, batches[i])
			return err
		})
		if err != nil {
			left = batches[i]
		}
		return parallel.Each(s.Context, SmallAtOnce, len(left), func(_, i int) error {
			return s.delete(prefix.WithKey(left[i].Key), left[i].Version)
		})
	})
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
