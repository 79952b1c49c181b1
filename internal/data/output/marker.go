package output

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
)

// From before its first file has its name until the job has succeeded, each output directory holds an empty marker,
// and whoever lists a marked directory as an input refuses it. A marker's name has these parts:
//
//   - The kind of file that it covers, since a sort and a MapReduce job may have their outputs in one directory.
//   - What the job is doing there.
//   - The job and the writer. Writers may share a directory, and one that cleans up must not uncover the files of one
//     that has died.

// activity is what a job is doing in a marked directory.
type activity string

const (
	// writing means that the files there are an incomplete output, and are worth nothing without their job.
	writing activity = "writing"
	// replacing means that a complete result is being exchanged for another, so the files there must be kept.
	replacing activity = "replacing"
)

func (d *Dirs) markerPrefix() string {
	return input.UnfinishedMarker + "-" + strings.TrimRight(d.Naming.Prefix, ".-") + "-"
}

func (d *Dirs) marker(dir string, doing activity) string {
	return location.Join(dir, fmt.Sprintf("%s%s-%s-%d", d.markerPrefix(), doing, d.Job, d.Writer))
}

// isMarked reports whether any job has marked a directory for an activity.
func (d *Dirs) isMarked(dir string, doing activity) (bool, error) {
	markers, err := d.form().names(d.FS, dir, d.markerPrefix()+string(doing))
	return len(markers) > 0, err
}

// mark marks every directory as unfinished.
func (d *Dirs) mark(doing activity) error {
	for _, dir := range d.InUse() {
		if err := formOf(dir).touch(d.FS, d.marker(dir, doing)); err != nil {
			return err
		}
	}
	return d.SyncNames()
}

// unmark removes the markers of this kind of file, including those that earlier jobs and writers have left.
func (d *Dirs) unmark() error {
	for _, dir := range d.InUse() {
		if err := removeMarkers(d.FS, dir, d.markerPrefix(), ""); err != nil {
			return err
		}
	}
	return d.SyncNames()
}

// RemoveMarkers removes the markers that one job has left in a directory.
func RemoveMarkers(files disk.FS, dir, job string) error {
	return removeMarkers(files, dir, input.UnfinishedMarker, "-"+job+"-")
}

func removeMarkers(files disk.FS, dir, prefix, containing string) error {
	markers, err := formOf(dir).names(files, dir, prefix)
	for _, name := range markers {
		if strings.Contains(name, containing) {
			err = errors.Join(err, formOf(dir).erase(files, location.Join(dir, name)))
		}
	}
	return err
}

// HasResult reports whether some of the existing files belong to a complete result, and so must be kept until another
// result is complete. Files that an unfinished job has left are worth nothing, and only take space.
func (d *Dirs) HasResult(existing []Stamp) (bool, error) {
	for dir, path := range d.Paths {
		if !slices.ContainsFunc(existing, func(s Stamp) bool { return s.Dir == dir && !s.Hidden }) {
			continue
		}
		halfWritten, err := d.isMarked(path, writing)
		if err != nil {
			return false, err
		}
		if !halfWritten || d.isHalfReplaced(path) {
			return true, nil
		}
	}
	return false, nil
}

// isHalfReplaced reports whether a job has ended while it replaced the result in a directory. The files that it had
// hidden there may then be part of the only complete result. The same is assumed if listing fails.
func (d *Dirs) isHalfReplaced(dir string) bool {
	marked, err := d.isMarked(dir, replacing)
	return marked || err != nil
}

// Begin readies the directories for the job's files, once all checks have passed. It removes the given files, and what
// abandoned jobs have hidden there.
func (d *Dirs) Begin(remove []Stamp) error {
	for _, dir := range d.InUse() {
		if !d.isHalfReplaced(dir) {
			d.Lasting(dir).RemoveOthers(d.FS)
		}
		if !d.Hidden {
			continue
		}
		if err := d.Lasting(dir).Make(); err != nil {
			return err
		}
	}
	// An earlier result stays valid while the job hides its own files, so those directories are marked only in the end.
	if !d.Hidden {
		if err := d.mark(writing); err != nil {
			return err
		}
	}
	if err := d.Remove(remove); err != nil || !d.Hidden && len(remove) == 0 {
		return err
	}
	return d.SyncNames()
}

// Abandon removes the files that a failed job was allowed to commit. The marker stays in a directory where one of
// those files remains, because something else has changed it.
func (d *Dirs) Abandon(granted []Stamp) error {
	if err := d.removeBy(d.form().erase, granted); err != nil {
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
			for _, doing := range []activity{writing, replacing} {
				err = errors.Join(err, formOf(path).erase(d.FS, d.marker(path, doing)))
			}
		}
	}
	return err
}
