package output

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/dsort/dsort/internal/data/disk"
)

// Pending is the Draft of one of a job's numbered files.
type Pending interface {
	disk.Output
	Finish() error
	// Stamp describes the output after Finish.
	Stamp() (Stamp, error)
	// Commit publishes the output. It replaces only the output of an earlier attempt of this job, and otherwise fails
	// with fs.ErrExist.
	Commit(earlier []Stamp) (Stamp, error)
	Discard() error
	// Dir returns the directory in which the output gets its name.
	Dir() string
}

type pending struct {
	Draft
	dirs  *Dirs
	place Stamp
	// written frees the file's disk for the next file.
	written func()
}

// Create starts the file with an index, which will have size bytes, or an unknown number if that is zero. Requests to a
// store end with ctx.
func (d *Dirs) Create(ctx context.Context, index int, size int64, permissions disk.Permissions) (Pending, error) {
	d = d.until(ctx)
	dir, written := d.place(index, size)
	place := d.placeOf(index, dir)
	// A file that has the name already may be another attempt's, so only the commit decides whether to replace it.
	options := DraftOptions{
		Replace: true, Sync: d.Sync, Staging: d.Staging[dir], Mode: permissions.Mode, Audience: permissions.Audience,
	}
	draft, err := NewDraft(d.FS, d.Path(place), options)
	if err != nil {
		written()
		return nil, err
	}
	p := &pending{Draft: draft, dirs: d, place: place, written: sync.OnceFunc(written)}
	if err := p.Expect(size); err != nil {
		return nil, errors.Join(err, p.Discard())
	}
	return p, nil
}

func (p *pending) Dir() string           { return p.dirs.Paths[p.place.Dir] }
func (p *pending) Stamp() (Stamp, error) { return p.stamp(p.place) }

func (p *pending) Finish() error {
	defer p.written()
	return p.Draft.Finish()
}

func (p *pending) Discard() error {
	defer p.written()
	return p.Draft.Discard()
}

func (p *pending) Commit(earlier []Stamp) (Stamp, error) {
	finished, err := p.Stamp()
	if err != nil {
		return Stamp{}, err
	}
	if err := p.publishOver(earlier); err != nil {
		return Stamp{}, err
	}
	// Where a rename is a copy, as on some mounted object stores, the rename changes all of the stamp but the size.
	committed, err := p.Stamp()
	if err == nil && committed.Size != finished.Size {
		return Stamp{}, changedError(p.dirs.Path(p.place))
	}
	return committed, err
}

// publishOver lets the file replace only the output of an earlier attempt.
func (p *pending) publishOver(earlier []Stamp) error {
	holdsEarlier := func() bool {
		if len(earlier) == 0 {
			return false
		}
		found, err := p.dirs.stamp(p.place)
		return err == nil && slices.ContainsFunc(earlier, found.Matches)
	}
	// The name is looked at first, since not every store keeps an upload whose condition has failed.
	err := p.Publish(holdsEarlier())
	switch {
	case !errors.Is(err, fs.ErrExist):
		return err
	case holdsEarlier(): // the earlier attempt's last request was slower than all of this attempt
		return p.Publish(true)
	}
	return strayError(p.dirs.Path(p.place))
}
