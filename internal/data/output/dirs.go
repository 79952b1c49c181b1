package output

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// Dirs is where one process puts a job's files.
type Dirs struct {
	FS     disk.FS
	Naming Naming
	Sync   bool
	Paths  []string
	// Staging has a hidden directory in each of Paths.
	Staging []string
	// Job is the job's id. Writer tells this process from the job's other processes, which may share its directories.
	Job    string
	Writer int
	// Hidden says that the job replaces an earlier result, so its files stay hidden until they are all there.
	Hidden bool
}

// Lasting returns the job's hidden directory in dir.
func (d *Dirs) Lasting(dir string) Lasting { return Lasting{Parent: dir, Job: d.Job} }

// Probe proves that the store takes the requests that the output needs. See Lasting.Probe.
func (d *Dirs) Probe(moves bool) error { return d.Lasting(d.Paths[0]).Probe(d.FS, moves) }

// ClaimInStore keeps other jobs of this kind from writing the output, which must be in a store.
func (d *Dirs) ClaimInStore() (*objects.Claim, error) {
	return d.FS.Store().Claim(location.ObjectAt(location.Join(d.Paths[0], d.Naming.Prefix)), d.Job)
}

// form returns the form that all the directories have.
func (d *Dirs) form() form {
	if d.InStore() {
		return objectForm{}
	}
	return fileForm{}
}

// InStore reports whether the files are objects. Then there is one directory, and no staging.
func (d *Dirs) InStore() bool { return len(d.Paths) > 0 && location.IsObject(d.Paths[0]) }

// until returns a copy whose requests to a store end with ctx.
func (d *Dirs) until(ctx context.Context) *Dirs {
	own := *d
	own.FS = d.FS.Until(ctx)
	return &own
}

// Path returns where a stamped file is.
func (d *Dirs) Path(s Stamp) string {
	return location.Join(d.parent(s.Dir, s.Hidden), d.Naming.NameOf(s))
}

func (d *Dirs) parent(dir int, hidden bool) string {
	if hidden {
		return d.Lasting(d.Paths[dir]).Path()
	}
	return d.Paths[dir]
}

// hasDir reports whether a stamp, which may come from another process, names one of the directories.
func (d *Dirs) hasDir(s Stamp) bool { return s.Index >= 0 && s.Dir >= 0 && s.Dir < len(d.Paths) }

// placeOf returns a stamp that says only where this job puts the file with an index.
func (d *Dirs) placeOf(index, dir int) Stamp {
	place, _ := d.Naming.parse(d.Naming.Name(index), dir)
	place.Hidden = d.Hidden
	return place
}

// isDropped reports whether a directory's disk has stalled. The directory keeps its number, and is not
// touched again.
func (d *Dirs) isDropped(dir int) bool { return d.FS.Disks.IsAbandoned(d.Paths[dir]) }

// SyncNames makes the directories and the names in them durable, whichever process gave those names.
func (d *Dirs) SyncNames() (err error) {
	if d.Sync {
		for _, dir := range d.InUse() {
			err = errors.Join(err, d.form().syncNames(d.FS, dir))
		}
	}
	return err
}

// Existing returns the files that have this kind of job's names, and those that this job has hidden.
func (d *Dirs) Existing() ([]Stamp, error) {
	var stamps []Stamp
	for dir := range d.Paths {
		if d.isDropped(dir) {
			continue
		}
		for _, hidden := range []bool{false, true} {
			names, err := d.form().names(d.FS, d.parent(dir, hidden), d.Naming.Prefix)
			if err != nil && (!hidden || !errors.Is(err, fs.ErrNotExist)) {
				return nil, err
			}
			for _, name := range names {
				if place, ours := d.Naming.parse(name, dir); ours {
					place.Hidden = hidden
					stamps = append(stamps, place)
				}
			}
		}
	}
	const gone = -1 // the index of a file that a worker which shares the directory has just removed
	err := d.each(len(stamps), func(i int) (err error) {
		path := d.Path(stamps[i])
		stamps[i], err = d.stamp(stamps[i])
		if errors.Is(err, fs.ErrNotExist) {
			stamps[i].Index = gone
			return nil
		}
		if err == nil && stamps[i].Mode == 0 && isDirectoryItself(path) {
			return fmt.Errorf("%s is a directory, where the output needs a file; move it away", path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(stamps, func(s Stamp) bool { return s.Index == gone }), nil
}

func isDirectoryItself(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// AbortUploads aborts the uploads that would become files of the job. None of them can be committed after that.
func (d *Dirs) AbortUploads() error {
	return d.form().abortUploads(d.FS, d.parent(0, d.Hidden), d.Naming.Prefix, d.Naming.Has)
}

// Refusal returns the error for finding an earlier result.
func (d *Dirs) Refusal(earlier Stamp) error {
	return fmt.Errorf("%s is left from an earlier job; use another directory, or --force to replace that result",
		d.Path(earlier))
}

// stamp describes whatever has a file's name.
func (d *Dirs) stamp(place Stamp) (Stamp, error) { return d.form().stamp(d.FS, d.Path(place), place) }

// Remove removes the files that have not changed since they were stamped. A name alone proves nothing:
// other workers and other jobs may write in these directories, whatever locks are held.
func (d *Dirs) Remove(stamps []Stamp) error { return d.removeBy(d.form().remove, stamps) }

func (d *Dirs) removeBy(remove func(disk.FS, string) error, stamps []Stamp) error {
	return d.each(len(stamps), func(i int) error {
		s := stamps[i]
		if !d.hasDir(s) || d.isDropped(s.Dir) {
			return nil
		}
		found, err := d.stamp(s)
		if err == nil && found.Matches(s) && found.Inode == s.Inode {
			err = remove(d.FS, d.Path(s))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// each does a small operation on each of count files.
func (d *Dirs) each(count int, do func(i int) error) error {
	return parallel.Each(d.FS.Context(), d.form().atOnce(), count, func(_, i int) error { return do(i) })
}

// Prove reports whether a file that an earlier process has committed is still there, with the content that it had then.
func (d *Dirs) Prove(ctx context.Context, file Stamp, content disk.Digest, m *meter.Meter) bool {
	if !d.hasDir(file) {
		return false
	}
	own := d.until(ctx)
	if found, err := own.stamp(file); err != nil || !found.Matches(file) {
		return false
	}
	return d.form().holds(own.FS, disk.Section{Path: d.Path(file), Size: file.Size}, content, m)
}

// Replaceable returns the files that a job would replace, and refuses if one is an input or could not be removed.
func (d *Dirs) Replaceable(inputs []input.File) ([]Stamp, error) {
	existing, err := d.Existing()
	if err != nil || len(existing) == 0 {
		return nil, err
	}
	paths := make([]string, len(existing))
	for i, stamp := range existing {
		paths[i] = d.Path(stamp)
		if isProtected(paths[i]) {
			return nil, fmt.Errorf("%s is another user's, in a directory where only its owner may remove it; "+
				"use another directory", paths[i])
		}
	}
	return existing, CheckNotInput(paths, inputs)
}

// Need returns the disk space that an output of a given size still needs. The files that are there count as free,
// since they are the job's own or about to be removed, except those of an earlier result that is kept until the end.
func (d *Dirs) Need(bytes int64, existing, kept []Stamp) disk.Need {
	need := disk.Need{Dirs: d.InUse(), Bytes: bytes}
	old := ByIndex(kept)
	for _, s := range existing {
		if old.HasInPlace(s) {
			need.Beside += s.Size
		} else {
			need.Bytes -= s.Size
		}
	}
	for _, dir := range need.Dirs {
		if !d.isHalfReplaced(dir) {
			need.Bytes -= d.Lasting(dir).OthersSize()
		}
	}
	return need
}
