package objects

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/parallel"
)

// MinIO lists uploads only by their whole key, so nobody could find those of a killed process. On such a store an
// upload to DIR/NAME has a note for as long as it lasts, which is the empty object DIR/.dsort-uploads/NAME/TAG.
const notesDir = HiddenPrefix + "uploads/"

// notesOf returns the prefix of the notes of the uploads that start with a prefix and lie in its directory.
func notesOf(prefix location.Object) location.Object {
	dir, name := path.Split(prefix.Key)
	return prefix.WithKey(dir + notesDir + name)
}

func (u *Upload) note() location.Object {
	return u.Name.WithKey(fmt.Sprintf("%s/%x", notesOf(u.Name).Key, u.tag))
}

// notedKey returns the key of the upload that a note stands for.
func notedKey(note string) (key string, isNote bool) {
	dir, rest, isNote := strings.Cut(note, notesDir)
	name, _, _ := strings.Cut(rest, "/")
	return dir + name, isNote
}

func (s Store) abort(id UploadID) error {
	return unlessGone(s.ask("abort the upload of", id.Object, func(c Client) error { return c.Abort(id) }))
}

// AbortUploads aborts the chosen uploads under a prefix. It does nothing for a user who may not list uploads, since a
// job does not need that right.
func (s Store) AbortUploads(prefix location.Object, chosen func(key string) bool) error {
	if err := s.abortListed(prefix, chosen); err != nil {
		return err
	}
	notes, err := s.all(notesOf(prefix))
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return s.abortNoted(prefix, notes, chosen)
}

// willNotList reports whether a store lacks a kind of listing, or denies it to this user.
func willNotList(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
}

func (s Store) uploads(prefix location.Object) ([]UploadID, error) {
	return allPages(s, "list the uploads under", prefix, Client.Uploads)
}

func (s Store) abortListed(prefix location.Object, chosen func(key string) bool) error {
	all, err := s.uploads(prefix)
	if err != nil && !willNotList(err) {
		return err
	}
	all = slices.DeleteFunc(all, func(id UploadID) bool { return !chosen(id.Key) })
	return parallel.Each(s.Context, SmallAtOnce, len(all), func(_, i int) error { return s.abort(all[i]) })
}

// abortNoted aborts the chosen uploads whose notes are in a listing, and removes those notes.
func (s Store) abortNoted(prefix location.Object, listing []Info, chosen func(key string) bool) error {
	return parallel.Each(s.Context, SmallAtOnce, len(listing), func(_, i int) error {
		key, isNote := notedKey(listing[i].Key)
		if !isNote || !chosen(key) {
			return nil
		}
		if err := s.abortListed(prefix.WithKey(key), func(listed string) bool { return listed == key }); err != nil {
			return err
		}
		return s.Erase(prefix.WithKey(listing[i].Key))
	})
}
