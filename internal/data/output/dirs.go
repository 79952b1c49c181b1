package output

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// Naming says what a job's files are called.
type Naming struct {
	Prefix string
	Digits int // the least; shorter numbers get leading zeros
	// AnyDigits says that each job of this kind chooses its own Digits. A file then counts as such a job's however
	// many leading zeros its number has, and its Stamp records the width.
	AnyDigits bool
}

// Name returns the name of a file.
func (n Naming) Name(index int) string { return fmt.Sprintf("%s%0*d", n.Prefix, n.Digits, index) }

// NameOf returns the name of a stamped file, which may be that of an earlier job with other Digits.
func (n Naming) NameOf(s Stamp) string {
	if n.AnyDigits {
		n.Digits = s.Digits
	}
	return n.Name(s.Index)
}

// Has reports whether a file of this kind of job could have this name.
func (n Naming) Has(name string) bool {
	_, ours := n.parse(name, 0)
	return ours && n.Prefix != ""
}

// parse returns a stamp that says only where the file with a name is, or false if the name is not of this kind.
func (n Naming) parse(name string, dir int) (Stamp, bool) {
	number := strings.TrimPrefix(name, n.Prefix)
	index, err := strconv.Atoi(number)
	place := Stamp{Index: index, Dir: dir}
	if n.AnyDigits && len(number) > len(strconv.Itoa(index)) {
		place.Digits = len(number)
	}
	return place, err == nil && index >= 0 && n.NameOf(place) == name
}

// Stamp identifies a finished file well enough to tell later whether it is still there, and whole.
type Stamp struct {
	Index int
	// Digits is the width of the number in the file's name, if that has leading zeros and the Naming has AnyDigits.
	Digits  int `json:",omitempty"`
	Dir     int
	Size    int64
	ModTime int64
	Inode   uint64
	Mode    fs.FileMode // its permissions, or zero if it is not a regular file
	// Hidden says that the file waits in the job's Lasting directory.
	Hidden bool `json:",omitempty"`
}

func stampOf(place Stamp, info fs.FileInfo) Stamp {
	s := Stamp{
		Index: place.Index, Digits: place.Digits, Dir: place.Dir, Hidden: place.Hidden,
		Size: info.Size(), ModTime: info.ModTime().UnixNano(), Inode: disk.IDOf(info).Inode,
	}
	if info.Mode().IsRegular() {
		s.Mode = info.Mode().Perm()
	}
	return s
}

// Matches reports whether both stamps show one file, unchanged. It leaves out the inode, which some
// file systems number anew on each host and with each mount.
func (s Stamp) Matches(other Stamp) bool {
	return s.Index == other.Index && s.Digits == other.Digits && s.Size == other.Size && s.ModTime == other.ModTime
}

// Dirs is where one process puts a job's files.
type Dirs struct {
	FS     disk.FS
	Naming Naming
	Sync   bool
	Paths  []string
	// Staging has a hidden directory in each of Paths.
	Staging []string
	// Job is the job's id. Writer tells this process from the job's others that may have the same directories.
	Job    string
	Writer int
	// Hidden says that the job replaces an earlier result, so its files stay hidden until they are all there.
	Hidden bool
}

func (d *Dirs) Lasting(dir string) Lasting { return Lasting{Parent: dir, Job: d.Job} }

// Probe is Lasting.Probe for an output in a store.
func (d *Dirs) Probe(moves bool) error { return d.Lasting(d.Paths[0]).Probe(d.FS, moves) }

// InStore reports whether the files are objects. Then there is one directory, and no staging.
func (d *Dirs) InStore() bool { return len(d.Paths) > 0 && location.IsObject(d.Paths[0]) }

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

// hasDir checks a stamp that has come from another process.
func (d *Dirs) hasDir(s Stamp) bool { return s.Index >= 0 && s.Dir >= 0 && s.Dir < len(d.Paths) }

// placeOf returns a stamp that says only where this job puts the file with an index.
func (d *Dirs) placeOf(index, dir int) Stamp {
	place, _ := d.Naming.parse(d.Naming.Name(index), dir)
	place.Hidden = d.Hidden
	return place
}

// isDropped reports whether a directory's disk has stalled. It keeps its number, and is not touched again.
func (d *Dirs) isDropped(dir int) bool { return d.FS.Disks.IsAbandoned(d.Paths[dir]) }

// SyncNames makes the directories and the names in them durable, whichever process gave those.
func (d *Dirs) SyncNames() (err error) {
	for dir, path := range d.Paths {
		if d.Sync && !d.isDropped(dir) && !d.InStore() {
			err = errors.Join(err, d.FS.SyncDir(path), d.FS.SyncParent(path))
		}
	}
	return err
}

// Existing returns the files that have this kind of job's names, and those that this job has hidden.
func (d *Dirs) Existing() ([]Stamp, error) {
	var stamps []Stamp
	for dir, path := range d.Paths {
		if d.isDropped(dir) {
			continue
		}
		for _, hidden := range []bool{false, true} {
			found, err := formOf(path).existing(d, dir, hidden)
			if err != nil {
				return nil, err
			}
			stamps = append(stamps, found...)
		}
	}
	return stamps, nil
}

// Refusal returns the error for finding an earlier result.
func (d *Dirs) Refusal(earlier Stamp) error {
	return fmt.Errorf("%s is left from an earlier job; use another directory, or --force to replace that result",
		d.Path(earlier))
}

// stamp describes whatever has a file's name.
func (d *Dirs) stamp(place Stamp) (Stamp, error) { return formOf(d.Paths[place.Dir]).stamp(d, place) }

// Remove removes the files that are still the very ones that were stamped. A name proves nothing:
// other workers and other jobs may write in these directories, whatever locks are held.
func (d *Dirs) Remove(stamps []Stamp) error {
	return d.each(stamps, func(s Stamp) error {
		if !d.hasDir(s) || d.isDropped(s.Dir) {
			return nil
		}
		found, err := d.stamp(s)
		if err == nil && found.Matches(s) && found.Inode == s.Inode {
			err = formOf(d.Paths[s.Dir]).remove(d.FS, d.Path(s))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// each does something to files one by one, and to objects many at once.
func (d *Dirs) each(stamps []Stamp, do func(Stamp) error) error {
	atOnce := 1
	if d.InStore() {
		atOnce = objects.SmallAtOnce
	}
	return parallel.Each(d.FS.Context(), atOnce, len(stamps), func(_, i int) error { return do(stamps[i]) })
}

// Prove reports whether a file that an earlier process has committed is still there, with the content that it had then.
// An object cannot change without losing its tag, so only a file is read.
func (d *Dirs) Prove(ctx context.Context, file Stamp, content disk.Digest, m *meter.Meter) bool {
	if !d.hasDir(file) {
		return false
	}
	own := *d
	own.FS = d.FS.Until(ctx)
	if found, err := own.stamp(file); err != nil || !found.Matches(file) {
		return false
	}
	if d.InStore() {
		return true
	}
	found, err := d.FS.DigestOf(ctx, disk.Section{Path: d.Path(file), Size: file.Size}, m)
	return err == nil && found == content
}

// Create starts the file with an index, which will have size bytes, or an unknown number if that is zero. Requests to a
// store end with ctx.
func (d *Dirs) Create(ctx context.Context, index int, size int64, permissions disk.Permissions) (Pending, error) {
	own := *d
	own.FS = d.FS.Until(ctx)
	return formOf(d.Paths[0]).create(&own, index, size, permissions)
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
		if !d.InStore() && isProtected(paths[i]) {
			return nil, fmt.Errorf("%s is another user's, in a directory where only its owner may remove it; "+
				"use another directory", paths[i])
		}
	}
	return existing, CheckNotInput(paths, inputs)
}

// Need returns the disk space that an output of so many bytes still needs. The files that are there count as free,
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
