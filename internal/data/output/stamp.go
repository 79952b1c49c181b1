package output

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
)

// Naming says what a job's files are called.
type Naming struct {
	Prefix string
	Digits int // the minimum width; shorter numbers get leading zeros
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

// Stamp identifies a finished file well enough to tell later whether the file is still there and whole.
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

// stampAt describes the file at a path.
func stampAt(path string, place Stamp) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	s := Stamp{
		Index: place.Index, Digits: place.Digits, Dir: place.Dir, Hidden: place.Hidden,
		Size: info.Size(), ModTime: info.ModTime().UnixNano(), Inode: disk.IDOf(info).Inode,
	}
	if info.Mode().IsRegular() {
		s.Mode = info.Mode().Perm()
	}
	return s, nil
}

// Matches reports whether both stamps show one file, unchanged. It leaves out the inode, which some
// file systems number anew on each host and with each mount.
func (s Stamp) Matches(other Stamp) bool {
	return s.Index == other.Index && s.Digits == other.Digits && s.Size == other.Size && s.ModTime == other.ModTime
}

// Stamps holds stamps by their index.
type Stamps map[int][]Stamp

// ByIndex groups stamps by their index.
func ByIndex(stamps []Stamp) Stamps {
	grouped := make(Stamps, len(stamps))
	for _, s := range stamps {
		grouped[s.Index] = append(grouped[s.Index], s)
	}
	return grouped
}

// Has reports whether a file is among the stamps, unchanged.
func (all Stamps) Has(file Stamp) bool { return slices.ContainsFunc(all[file.Index], file.Matches) }

// HasInPlace reports whether a file is among the stamps of an earlier result, whose files are never hidden.
func (all Stamps) HasInPlace(file Stamp) bool { return !file.Hidden && all.Has(file) }

// HasInode reports whether a file is among the stamps, even if it has been changed.
func (all Stamps) HasInode(file Stamp) bool {
	return slices.ContainsFunc(all[file.Index], func(s Stamp) bool { return s.Inode == file.Inode })
}
