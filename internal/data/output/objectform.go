package output

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
)

// objectMode marks a stamp as that of a regular file.
const objectMode = 0o666

// objectStamp puts the object's tag where a file's stamp has the modification time, since the tag is known before the
// commit and no store changes it.
func objectStamp(place Stamp, info objects.Info) Stamp {
	version := cmp.Or(int64(info.Tag), input.HashOf(info.ETag))
	return Stamp{
		Index: place.Index, Digits: place.Digits, Hidden: place.Hidden,
		Size: info.Size, ModTime: version, Inode: uint64(version), Mode: objectMode,
	}
}

func (objectForm) stamp(d disk.FS, path string, place Stamp) (Stamp, error) {
	info, err := d.Store().Head(location.ObjectAt(path))
	return objectStamp(place, info), err
}

func (objectForm) names(d disk.FS, dir, prefix string) (names []string, _ error) {
	parent := location.ObjectAt(dir).AsDirectory()
	err := d.Store().Each(parent.WithKey(parent.Key+prefix), func(info objects.Info) error {
		name, _, _ := strings.Cut(strings.TrimPrefix(info.Key, parent.Key), "/")
		if len(names) == 0 || names[len(names)-1] != name {
			names = append(names, name)
		}
		return nil
	})
	slices.Sort(names) // the keys under a name need not follow the key that is that name
	return slices.Compact(names), err
}

func (objectForm) atOnce() int { return objects.SmallAtOnce }

// holds need not read the object, since no object can change without losing its tag.
func (objectForm) holds(disk.FS, disk.Section, disk.Digest, *meter.Meter) bool { return true }

// A store has no directories, and a key is durable as soon as it exists.
func (objectForm) makeDir(string) error            { return nil }
func (objectForm) syncNames(disk.FS, string) error { return nil }

func (objectForm) remove(d disk.FS, path string) error {
	return d.Store().Remove(location.ObjectAt(path))
}

func (objectForm) erase(d disk.FS, path string) error {
	return d.Store().Erase(location.ObjectAt(path))
}

func (objectForm) removeAll(d disk.FS, dir string) error {
	return objects.UnlessVersionsStay(d.Store().RemoveAll(location.ObjectAt(dir).AsDirectory()))
}

func (objectForm) touch(d disk.FS, path string) error {
	return d.Store().Put(location.ObjectAt(path), nil)
}

func (objectForm) move(d disk.FS, from, to string) error {
	return asExists(d.Store().Move(location.ObjectAt(from), location.ObjectAt(to), false), to)
}

// asExists says that a path is taken, if a request that was to give an object that path has failed its condition.
func asExists(err error, path string) error {
	if errors.Is(err, objects.ErrCondition) {
		return &ExistsError{path}
	}
	return err
}

// fillDir cannot make many objects appear at once, so it removes them all if writing one fails.
func (objectForm) fillDir(d disk.FS, dir string, _ int64, naming Naming, write func(Stage) error) error {
	prefix := location.ObjectAt(dir).AsDirectory()
	parts := prefix.WithKey(prefix.Key + naming.Prefix)
	claim, err := d.Store().Claim(parts, rand.Text())
	if err != nil {
		return err
	}
	cleaning, done := d.Store().ForCleanUp()
	defer done()
	defer func() { _ = claim.Release(cleaning) }() // a claim that is left behind times out
	err = d.Store().Each(prefix, func(info objects.Info) error {
		name := info.Key[len(prefix.Key):]
		if name == "" || strings.HasPrefix(name, objects.HiddenPrefix) && info.Size == 0 { // a marker or a claim
			return nil
		}
		return fmt.Errorf("%v is not empty: it holds %s; name a new or empty prefix", prefix, name)
	})
	// Spark's names start in the same way, and its committers keep finished work as uploads.
	isPart := func(key string) bool { return naming.Has(strings.TrimPrefix(key, prefix.Key)) }
	if err == nil {
		err = d.Store().AbortUploads(parts, isPart) // those of a killed process
	}
	if err != nil {
		return err
	}
	stage := Stage{Path: strings.TrimSuffix(prefix.String(), "/"), tag: objects.NewTag()}
	if err = write(stage); err == nil {
		return nil
	}
	// The errors of the clean-up would most likely repeat err.
	_ = cleaning.EraseEach(parts, stage.tag)
	if claim.Check(cleaning) == nil {
		_ = cleaning.AbortUploads(parts, isPart)
	}
	return err
}

// AbortUploads aborts the uploads that would become the object at a path.
func AbortUploads(d disk.FS, path string) error {
	o := location.ObjectAt(path)
	return d.Store().AbortUploads(o, func(key string) bool { return key == o.Key })
}

func (objectForm) abortUploads(d disk.FS, dir, prefix string, chosen func(path string) bool) error {
	parent := location.ObjectAt(dir).AsDirectory()
	return d.Store().AbortUploads(parent.WithKey(parent.Key+prefix), func(key string) bool {
		return chosen(strings.TrimPrefix(key, parent.Key))
	})
}

func (objectForm) isDirectory(d disk.FS, path string) (is bool, _ error) {
	o := location.ObjectAt(path)
	err := d.Store().Each(o.AsDirectory(), func(objects.Info) error {
		is = true
		return fs.SkipAll
	})
	return is || o.Key == "", err
}
