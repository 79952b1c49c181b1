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

// EraseEach aborts the uploads that start with a prefix, and erases the objects that do.
func (s Store) EraseEach(prefix location.Object) error {
	all, err := s.all(prefix)
	if err != nil {
		return err
	}
	err = parallel.Each(s.Context, SmallAtOnce, len(all), func(_, i int) error {
		return s.Erase(prefix.WithKey(all[i].Key))
	})
	return errors.Join(err, s.AbortUploads(prefix, everything))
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
	versions, err := s.versions(prefix)
	if err != nil {
		return errors.Join(abortErr, err)
	}
	versionsErr := s.deleteAll(prefix, versions)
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

// versions returns the versions and the delete markers under a prefix, or none if the store will not list them.
func (s Store) versions(prefix location.Object) ([]Info, error) {
	all, err := allPages(s, "list the versions under", prefix, Client.Versions)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	return slices.DeleteFunc(all, func(info Info) bool { return info.Version == "" }), err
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
