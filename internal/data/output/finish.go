package output

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/data/scratch"
)

// Step is one of the steps that turn a job's committed files into its result. Every writer takes one step before any
// takes the next, so that at each moment a reader finds the earlier result, or a marker, or the new result. A step
// may be taken again, since the job may be resumed at any of them.
type Step int

const (
	// Check confirms that the directories hold exactly the files that were committed there.
	Check Step = iota
	// Mark marks the directories of the earlier result as unfinished.
	Mark
	// Clear removes the earlier result. From this step on there is no way back.
	Clear
	// Move gives the hidden files their names.
	Move
	// Unmark removes the markers.
	Unmark
)

// Steps returns the steps that end a job which replaces an earlier result, or one which does not.
func Steps(replaces bool) []Step {
	if replaces {
		return []Step{Check, Mark, Clear, Move, Unmark}
	}
	return []Step{Check, Unmark}
}

// Finishing asks one writer for a step.
type Finishing struct {
	Step Step
	// Files are those that the writer has committed. If several have one index, any of them will do.
	Files []Stamp `json:",omitempty"`
	// Old is the earlier result, if the job has kept one.
	Old []Stamp `json:",omitempty"`
	// Count is how many files the whole job has.
	Count int
}

// Foreign are the files in one directory that other writers were to commit. Such a file is in its right place only if
// its writer shares the directory, as on NFS, and so checks the file itself.
type Foreign struct {
	Dir     []byte
	Indexes []int
	// Scratch has the names of the scratch directories there, which tell who shares the directory.
	Scratch []string
}

// Finish takes a step. Only Check returns foreign files.
func (d *Dirs) Finish(f Finishing) ([]Foreign, error) {
	switch f.Step {
	case Mark:
		return nil, d.mark(replacing)
	case Unmark:
		for _, dir := range d.InUse() {
			if d.isHalfReplaced(dir) {
				d.Lasting(dir).RemoveOthers(d.FS)
			}
			if err := d.Lasting(dir).Remove(d.FS); err != nil {
				return nil, err
			}
		}
		return nil, d.unmark()
	}
	existing, err := d.Existing()
	if err != nil {
		return nil, err
	}
	old := ByIndex(f.Old)
	switch f.Step {
	case Check:
		return d.check(slices.DeleteFunc(existing, old.HasInPlace), f)
	case Clear:
		err = d.Remove(slices.DeleteFunc(existing, func(s Stamp) bool { return !old.HasInPlace(s) }))
	case Move:
		err = d.move(existing, f.Files)
	default:
		err = fmt.Errorf("there is no step %d", f.Step)
	}
	if err != nil {
		return nil, err
	}
	return nil, d.SyncNames()
}

func (d *Dirs) check(existing []Stamp, f Finishing) ([]Foreign, error) {
	own := ByIndex(f.Files)
	found := map[int]bool{}
	foreign := map[int][]int{} // the indexes in each directory
	var strays []string
	for _, s := range existing {
		switch {
		case s.Index < f.Count && len(own[s.Index]) == 0:
			foreign[s.Dir] = append(foreign[s.Dir], s.Index)
		case own.Has(s) && !found[s.Index]:
			found[s.Index] = true
		default:
			strays = append(strays, d.Path(s))
		}
	}
	if err := d.checkFound(f.Files, found); err != nil {
		return nil, err
	}
	if len(strays) > 0 {
		return nil, Strays(strays)
	}
	var all []Foreign
	for _, dir := range slices.Sorted(maps.Keys(foreign)) {
		path := d.Paths[dir]
		names, err := formOf(path).names(d.FS, path, scratch.NamePrefix)
		if err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !scratch.NamePattern.MatchString(name) })
		all = append(all, Foreign{Dir: []byte(path), Indexes: foreign[dir], Scratch: names})
	}
	return all, nil
}

// checkFound refuses an output that lacks a committed file.
func (d *Dirs) checkFound(committed []Stamp, found map[int]bool) error {
	for _, s := range committed {
		if !found[s.Index] && d.hasDir(s) {
			return changedError(d.Path(s))
		}
	}
	return nil
}

func (d *Dirs) move(existing, committed []Stamp) error {
	own := ByIndex(committed)
	found := map[int]bool{}
	var hidden []Stamp
	for _, s := range existing {
		if !own.Has(s) {
			continue
		}
		found[s.Index] = true
		if s.Hidden {
			hidden = append(hidden, s)
		}
	}
	if err := d.checkFound(committed, found); err != nil {
		return err
	}
	return d.each(len(hidden), func(i int) error {
		to := hidden[i]
		to.Hidden = false
		err := d.form().move(d.FS, d.Path(hidden[i]), d.Path(to))
		if errors.Is(err, fs.ErrExist) {
			return strayError(d.Path(to))
		}
		return err
	})
}

// changedError is the path of a file that has changed since the job committed it.
type changedError string

func (e changedError) Error() string {
	return "output " + string(e) + " was removed or changed during the job; run it again when nothing else writes there"
}

// Unwrap says that the name is taken, so that no other attempt is made.
func (changedError) Unwrap() error { return fs.ErrExist }

// strayError is the path of a file that is named like the job's, but is no part of its result.
type strayError string

func (e strayError) Error() string {
	return string(e) + " appeared during the job, and is not its own; " +
		"move it away, and give each job and each worker its own output directory"
}

// Unwrap says that the name is taken, so that no other attempt is made.
func (strayError) Unwrap() error { return fs.ErrExist }

// Strays returns an error with a line for each of some stray files, or nil if there are none.
func Strays(paths []string) error {
	const mostNamed = 100
	var lines []error
	for _, path := range paths[:min(len(paths), mostNamed)] {
		lines = append(lines, strayError(path))
	}
	if len(paths) > mostNamed {
		lines = append(lines, fmt.Errorf("the same holds for %d more files there", len(paths)-mostNamed))
	}
	return errors.Join(lines...)
}
