package input

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/parallel"
)

// storeDevice is the device of every object.
const storeDevice = ^disk.Device(0)

// folderSuffix ends the name of the empty object by which Hadoop stands for a directory in a store.
const folderSuffix = "_$folder$"

// IsObject reports whether the input is in a store.
func (f File) IsObject() bool { return f.Device == storeDevice }

// HashOf returns a positive number that stands for a text.
func HashOf(text string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it cannot fail
	return int64(hash.Sum64()>>1 | 1)
}

// list takes a path to mean the objects under it if there are any, and otherwise one object. The listing comes first,
// since a store says why it refuses a listing, but not why it refuses a HEAD.
func (objectSource) list(l *lister, given string) error {
	o := location.ObjectAt(given)
	dir := o.AsDirectory()
	// skipped has the keys that are left out, cut off after the name that says so, and whether each holds a file.
	skipped := map[string]bool{}
	found := dir.Key == ""
	listErr := l.fs.Store().Each(dir, func(info objects.Info) error {
		found = true
		if info.Size == 0 && strings.HasSuffix(info.Key, folderSuffix) {
			return nil
		}
		isFile := info.Size > 0 || !strings.HasSuffix(info.Key, "/")
		switch name, err := skippedPart(dir, info.Key); {
		case err != nil:
			return err
		case name != "":
			skipped[name] = skipped[name] || isFile && name != info.Key
		case isFile:
			return l.addFile(objectOf(o.Bucket, info))
		}
		return nil
	})
	l.Skipped += len(skipped)
	for key, holdsFile := range skipped {
		parent, name := path.Split(key)
		_, succeeded := skipped[parent+hadoopSuccess]
		if name == hadoopAttempts && holdsFile && !succeeded && listErr == nil {
			return killedHadoopJobError(o.WithKey(parent).String())
		}
	}
	missing := fmt.Errorf("cannot read input %s: no object has that key, or lies under it", given)
	switch {
	case listErr != nil && (o == dir || !errors.Is(listErr, fs.ErrPermission)):
		return listErr
	case o == dir && !found:
		return missing
	case o == dir:
		return nil
	}
	// A user may have the right to read an object, and none to list its bucket.
	switch info, err := l.fs.Store().Head(o); {
	case found && (err != nil || info.Size == 0):
		return nil
	case found:
		return fmt.Errorf("input %s is an object, and has others under it; for those, write %v", given, dir)
	case err == nil:
		return errors.Join(l.checkPrefixFinished(o), l.addFile(objectOf(o.Bucket, info)))
	case listErr != nil:
		return listErr
	case errors.Is(err, fs.ErrNotExist):
		return missing
	default:
		return err
	}
}

// skippedPart returns a key under dir up to its first segment that is left out of the input, or nothing if it has none.
func skippedPart(dir location.Object, key string) (string, error) {
	start := len(dir.Key)
	for name := range strings.SplitSeq(key[start:], "/") {
		if skipped, err := isSkipped(dir.WithKey(key[:start]).String(), name); skipped || err != nil {
			return key[:start+len(name)], err
		}
		start += len(name) + 1
	}
	return "", nil
}

// checkPrefixFinished calls checkFinished for an object that is named by itself.
func (l *lister) checkPrefixFinished(object location.Object) error {
	prefix, name := path.Split(object.Key)
	return l.checkFinished(object.WithKey(prefix).String(), name, func() (marked bool, err error) {
		err = l.fs.Store().Each(object.WithKey(prefix+UnfinishedMarker), func(objects.Info) error {
			marked = true
			return fs.SkipAll
		})
		return marked, err
	})
}

func objectOf(bucket string, info objects.Info) File {
	path := location.Object{Bucket: bucket, Key: info.Key}.String()
	return File{
		Path: path, Size: info.Size, ModTime: HashOf(info.ETag), Device: storeDevice,
		inode: uint64(HashOf(path)), etag: info.ETag,
	}
}

func (objectSource) stat(d disk.FS, path string) (File, error) {
	object := location.ObjectAt(path)
	info, err := d.Store().Head(object)
	return objectOf(object.Bucket, info), err
}

// verify need not ask the store, since each read of an object has the condition that the object is unchanged.
func (objectSource) verify(File) error { return nil }

// VerifyObjects returns a ChangedError if an object has changed since the inputs were listed. It lists those in a store
// again, which takes one request for a thousand objects.
func VerifyObjects(d disk.FS, inputs []string, listed []File) error {
	isLocal := func(path string) bool { return !location.IsObject(path) }
	now, err := List(d, slices.DeleteFunc(slices.Clone(inputs), isLocal))
	if err != nil {
		return err
	}
	versions := map[string]int64{}
	for _, object := range now.Files {
		versions[object.Path] = object.ModTime
	}
	for _, was := range listed {
		if was.IsObject() && versions[was.Path] != was.ModTime {
			return &ChangedError{was.Path}
		}
	}
	return nil
}

// reads makes the reads of an object even, since no offset is better than another.
func (objectSource) reads(_ func() int, _ bool, chunk, threads int) readPlan {
	most := int64(min(max(chunk/objectSteps+1, minObjectRead), maxObjectRead))
	readers := min(objects.LargeAtOnce(threads), disk.OpenFiles())
	return readPlan{func() int { return readers }, func(offset, end int64) int64 {
		return parallel.DivideUp(end-offset, parallel.DivideUp(end-offset, most))
	}}
}

func (objectSource) open(d disk.FS, in File, access Access) (Reader, error) {
	listed := objects.Info{ETag: in.etag, Size: in.Size}
	return objectReader{d.Store().Open(location.ObjectAt(in.Path), listed, access.Start, access.End), in.Path}, nil
}

// objectReader reports a changed object with the same error as a changed file.
type objectReader struct {
	*objects.Reader
	path string
}

func (r objectReader) ReadAt(p []byte, offset int64) error {
	err := r.Reader.ReadAt(p, offset)
	if errors.Is(err, objects.ErrChanged) {
		return &ChangedError{r.path}
	}
	return err
}
