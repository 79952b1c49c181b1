package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/objects"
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
}

func stampOf(place Stamp, info fs.FileInfo) Stamp {
	s := Stamp{
		Index: place.Index, Digits: place.Digits, Dir: place.Dir,
		Size: info.Size(), ModTime: info.ModTime().UnixNano(), Inode: idOf(info).inode,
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
	FS     FS
	Naming Naming
	Sync   bool
	Paths  []string
	// Staging has a hidden directory in each of Paths.
	Staging []string
}

// InStore reports whether the files are objects. Then there is one directory, and no staging.
func (d *Dirs) InStore() bool { return len(d.Paths) > 0 && IsObject(d.Paths[0]) }

// Path returns where a stamped file is.
func (d *Dirs) Path(s Stamp) string { return Join(d.Paths[s.Dir], d.Naming.NameOf(s)) }

// placeOf returns a stamp that says only where this job puts the file with an index.
func (d *Dirs) placeOf(index, dir int) Stamp {
	place, _ := d.Naming.parse(d.Naming.Name(index), dir)
	return place
}

// isDropped reports whether a directory's disk has stalled. It keeps its number, and is not touched again.
func (d *Dirs) isDropped(dir int) bool { return d.FS.Disks.IsAbandoned(d.Paths[dir]) }

// SyncNames makes the directories and the names in them durable, whichever process gave those.
func (d *Dirs) SyncNames() (err error) {
	for dir, path := range d.Paths {
		if d.Sync && !d.isDropped(dir) && !d.InStore() {
			err = errors.Join(err, d.FS.SyncDir(path), d.FS.syncParent(path))
		}
	}
	return err
}

// Existing returns the files that have this kind of job's names.
func (d *Dirs) Existing() ([]Stamp, error) {
	var stamps []Stamp
	for dir, path := range d.Paths {
		if d.isDropped(dir) {
			continue
		}
		found, err := formOf(path).existing(d, dir)
		if err != nil {
			return nil, err
		}
		stamps = append(stamps, found...)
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
	atOnce := 1
	if d.InStore() {
		atOnce = objects.SmallAtOnce
	}
	return parallel.Each(d.FS.context(), atOnce, len(stamps), func(_, i int) error {
		s := stamps[i]
		if s.Index < 0 || s.Dir < 0 || s.Dir >= len(d.Paths) || d.isDropped(s.Dir) {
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

// CheckWhole refuses an output of count files that has a file too many, or lacks one that was
// committed here. Of several stamps with one index, any will do.
func (d *Dirs) CheckWhole(committed []Stamp, count int) error {
	existing, err := d.Existing()
	if err != nil {
		return err
	}
	found := map[int][]Stamp{}
	for _, s := range existing {
		if s.Index >= count {
			return appearedError(d.Path(s))
		}
		found[s.Index] = append(found[s.Index], s)
	}
	whole := map[int]bool{}
	for _, s := range committed {
		whole[s.Index] = whole[s.Index] || slices.ContainsFunc(found[s.Index], s.Matches)
	}
	for _, s := range committed {
		if !whole[s.Index] && s.Dir >= 0 && s.Dir < len(d.Paths) {
			return harmedError(d.Path(s))
		}
	}
	return nil
}

// harmedError is the path of a file that is not as the job committed it.
type harmedError string

func (e harmedError) Error() string {
	return "output " + string(e) + " was removed or changed during the job; run it again when nothing else writes there"
}

// Unwrap says that the name is taken, so that no other attempt is made.
func (harmedError) Unwrap() error { return fs.ErrExist }

// appearedError is the path of a file that is named like the job's, but is not.
type appearedError string

func (e appearedError) Error() string {
	return string(e) + " appeared during the job, and is not its own; give each job its own output directory"
}

func (appearedError) Unwrap() error { return fs.ErrExist }

// Create starts the file with an index, which will have size bytes, or an unknown number if that is zero. A zero mode
// leaves its permissions to the umask. Requests to a store end with ctx.
func (d *Dirs) Create(ctx context.Context, index int, size int64, mode fs.FileMode) (Pending, error) {
	own := *d
	own.FS = d.FS.Until(ctx)
	return formOf(d.Paths[0]).create(&own, index, size, mode)
}

// Replaceable returns the files that a job would replace, and refuses if one is an input.
func (d *Dirs) Replaceable(inputs []Input) ([]Stamp, error) {
	existing, err := d.Existing()
	if err != nil || len(existing) == 0 {
		return nil, err
	}
	paths := make([]string, len(existing))
	for i, stamp := range existing {
		paths[i] = d.Path(stamp)
	}
	return existing, CheckNotInput(paths, inputs)
}

// SizeOf returns the bytes that the files take together.
func SizeOf(stamps []Stamp) (total int64) {
	for _, s := range stamps {
		total += s.Size
	}
	return total
}
