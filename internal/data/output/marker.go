package output

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
)

// From before its first file has its name until the job has succeeded, each output directory holds an empty marker,
// and whoever lists a marked directory as an input refuses it. Each writer has its own marker, because writers may
// share a directory, and one that cleans up must not uncover the files of one that has died.

func (d *Dirs) marker(dir string) string {
	return location.Join(dir, fmt.Sprintf("%s-%s-%d", input.UnfinishedMarker, d.Job, d.Writer))
}

// mark marks every directory as unfinished.
func (d *Dirs) mark() error {
	for _, dir := range d.InUse() {
		if err := formOf(dir).touch(d.FS, d.marker(dir)); err != nil {
			return err
		}
	}
	return d.SyncNames()
}

// unmark removes all markers, also those that earlier jobs and earlier writers have left.
func (d *Dirs) unmark() error {
	for _, dir := range d.InUse() {
		if err := RemoveMarkers(d.FS, dir); err != nil {
			return err
		}
	}
	return d.SyncNames()
}

// RemoveMarkers removes those of one directory.
func RemoveMarkers(d disk.FS, dir string) error {
	markers, err := formOf(dir).names(d, dir, input.UnfinishedMarker)
	for _, name := range markers {
		err = errors.Join(err, formOf(dir).remove(d, location.Join(dir, name)))
	}
	return err
}

// HasResult reports whether some of the existing files are a finished job's, and so must be kept until another result
// is complete. What an unfinished job has left is worth nothing, and only takes space.
func (d *Dirs) HasResult(existing []Stamp) (bool, error) {
	for dir, path := range d.Paths {
		if !slices.ContainsFunc(existing, func(s Stamp) bool { return s.Dir == dir && !s.Hidden }) {
			continue
		}
		markers, err := formOf(path).names(d.FS, path, input.UnfinishedMarker)
		if err != nil || len(markers) == 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// Begin readies the directories for the job's files, once all checks have passed. It removes the given files, and what
// abandoned jobs have hidden there.
func (d *Dirs) Begin(remove []Stamp) error {
	for _, dir := range d.InUse() {
		d.Lasting(dir).RemoveOthers(d.FS)
		if !d.Hidden {
			continue
		}
		if err := d.Lasting(dir).Make(); err != nil {
			return err
		}
	}
	// An earlier result stays valid while the job hides its own files, so those directories are marked only in the end.
	if !d.Hidden {
		if err := d.mark(); err != nil {
			return err
		}
	}
	if err := d.Remove(remove); err != nil || !d.Hidden && len(remove) == 0 {
		return err
	}
	return d.SyncNames()
}

// Abandon removes what a job that has failed for good may have committed. The marker stays in a directory where one of
// those files remains, because something else has changed it.
func (d *Dirs) Abandon(granted []Stamp) error {
	if err := d.Remove(granted); err != nil {
		return err
	}
	left, err := d.Existing()
	if err != nil {
		return err
	}
	own := ByIndex(granted)
	for dir, path := range d.Paths {
		if d.isDropped(dir) {
			continue
		}
		err = errors.Join(err, d.Lasting(path).Remove(d.FS))
		remains := func(s Stamp) bool { return s.Dir == dir && !s.Hidden && own.HasInode(s) }
		if !slices.ContainsFunc(left, remains) {
			err = errors.Join(err, formOf(path).remove(d.FS, d.marker(path)))
		}
	}
	return err
}
