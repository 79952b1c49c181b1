package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Naming says what a job's files are called.
type Naming struct {
	Prefix string
	Digits int // the least; shorter numbers get leading zeros
}

// Name returns the name of a file.
func (n Naming) Name(index int) string { return fmt.Sprintf("%s%0*d", n.Prefix, n.Digits, index) }

// Has reports whether a file of the job could have this name.
func (n Naming) Has(name string) bool {
	_, ours := n.index(name)
	return ours && n.Prefix != ""
}

func (n Naming) index(name string) (int, bool) {
	index, err := strconv.Atoi(strings.TrimPrefix(name, n.Prefix))
	return index, err == nil && index >= 0 && n.Name(index) == name
}

// Stamp identifies a finished file well enough to tell later whether it is still whole.
type Stamp struct {
	Index   int
	Dir     int
	Size    int64
	ModTime int64
}

func stampOf(index, dir int, info fs.FileInfo) Stamp {
	return Stamp{Index: index, Dir: dir, Size: info.Size(), ModTime: info.ModTime().UnixNano()}
}

// Dirs is where one process puts a job's files. They take turns on the directories.
type Dirs struct {
	FS     FS
	Naming Naming
	Sync   bool
	Paths  []string
	// Staging has a hidden directory in each of Paths.
	Staging []string
}

// Path returns where a stamped file is.
func (d *Dirs) Path(s Stamp) string { return filepath.Join(d.Paths[s.Dir], d.Naming.Name(s.Index)) }

// Place returns where the file with an index goes.
func (d *Dirs) Place(index int) string { return d.Path(Stamp{Index: index, Dir: index % len(d.Paths)}) }

// Existing returns the files that have this kind of job's names.
func (d *Dirs) Existing() ([]Stamp, error) {
	var stamps []Stamp
	for dir, path := range d.Paths {
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			index, ours := d.Naming.index(entry.Name())
			if !ours {
				continue
			}
			info, err := entry.Info()
			if err != nil {
				return nil, err
			}
			if info.IsDir() {
				return nil, fmt.Errorf("%s is a directory, where the output needs a file; move it away", filepath.Join(path, entry.Name()))
			}
			stamps = append(stamps, stampOf(index, dir, info))
		}
	}
	return stamps, nil
}

// Refusal returns the error for finding an earlier result.
func (d *Dirs) Refusal(earlier Stamp) error {
	return fmt.Errorf("%s is left from an earlier job; use another directory, or --force to replace that result", d.Path(earlier))
}

// Clear removes every file with this kind of job's names, except those to keep.
func (d *Dirs) Clear(keep []Stamp) error {
	stamps, err := d.Existing()
	for _, s := range stamps {
		if !slices.Contains(keep, s) {
			err = cmp.Or(err, os.Remove(d.Path(s)))
		}
	}
	return err
}

// Pending is a file that does not have its name yet.
type Pending struct {
	*File
	dirs   *Dirs
	index  int
	hidden string
	closed bool
}

// Create starts the file with an index. It must be committed or discarded.
func (d *Dirs) Create(index int) (*Pending, error) {
	hidden := filepath.Join(d.Staging[index%len(d.Paths)], fmt.Sprintf("unfinished-%d-%016x", index, rand.Uint64()))
	f, err := d.FS.Create(hidden)
	if err != nil {
		return nil, err
	}
	return &Pending{File: f, dirs: d, index: index, hidden: hidden}, nil
}

// Finish syncs the file, if the job does, and closes it.
func (p *Pending) Finish() (err error) {
	if p.dirs.Sync {
		err = p.Sync()
	}
	p.closed = true
	return cmp.Or(err, p.Close())
}

// Commit gives a finished file its name.
func (p *Pending) Commit() (Stamp, error) {
	info, err := os.Stat(p.hidden)
	if err != nil {
		return Stamp{}, err
	}
	d, dir := p.dirs, p.index%len(p.dirs.Paths)
	if err = d.FS.Rename(p.hidden, d.Place(p.index)); err == nil && d.Sync {
		err = d.FS.SyncDir(d.Paths[dir])
	}
	return stampOf(p.index, dir, info), err
}

// Discard removes the file, unless it was committed.
func (p *Pending) Discard() error {
	if !p.closed {
		p.closed = true
		_ = p.Close() // its contents are not wanted
	}
	if err := os.Remove(p.hidden); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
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
