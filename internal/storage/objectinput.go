package storage

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/dsort/dsort/internal/resultfile"
)

// storeDevice is the device of every object.
const storeDevice = ^Device(0)

// IsObject reports whether the input is in a store.
func (f Input) IsObject() bool { return f.Device == storeDevice }

// hashOf returns a positive number that stands for a text.
func hashOf(text string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it cannot fail
	return int64(hash.Sum64()>>1 | 1)
}

// eachObject visits the objects that start with a prefix, until visit returns an error. fs.SkipAll is none.
func (d FS) eachObject(prefix Object, visit func(ObjectInfo) error) error {
	for token, more := "", true; more; more = token != "" {
		var page []ObjectInfo
		err := d.ask(asPut, "list", prefix, func(t *try) error {
			found, next, err := t.List(t, prefix, token)
			if err == nil {
				page, token = found, next
			}
			return err
		})
		for i := 0; i < len(page) && err == nil; i++ {
			err = visit(page[i])
		}
		if errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d FS) head(o Object) (info ObjectInfo, _ error) {
	err := d.ask(asGet, "inspect", o, func(t *try) (err error) {
		info, err = t.Head(t, o)
		return err
	})
	return info, err
}

func (objectForm) isDirectory(d FS, path string) (is bool, _ error) {
	o := objectAt(path)
	err := d.eachObject(o.asDirectory(), func(ObjectInfo) error {
		is = true
		return fs.SkipAll
	})
	return is || o.Key == "", err
}

// list takes a path for the objects under it, as for a directory, and otherwise for one object. The listing comes
// first, since only that says why it fails.
func (objectForm) list(l *lister, path string) error {
	o := objectAt(path)
	dir, hidden := o.asDirectory(), map[string]bool{}
	found := dir.Key == ""
	listErr := l.fs.eachObject(dir, func(info ObjectInfo) error {
		found = true
		switch name := hiddenPart(strings.TrimPrefix(info.Key, dir.Key)); {
		case name != "":
			hidden[name] = true
		case info.Size > 0 || !strings.HasSuffix(info.Key, "/") && !strings.HasSuffix(info.Key, "_$folder$"):
			return l.addObject(o.Bucket, info)
		}
		return nil
	})
	l.Skipped += len(hidden)
	missing := fmt.Errorf("cannot read input %s: no object has that key, or lies under it", path)
	switch {
	case listErr != nil && (o == dir || !errors.Is(listErr, fs.ErrPermission)):
		return listErr
	case o == dir && !found:
		return missing
	case o == dir:
		return nil
	}
	// One may have the right to read an object, and none to list its bucket.
	switch info, err := l.fs.head(o); {
	case found && (err != nil || info.Size == 0):
		return nil
	case found:
		return fmt.Errorf("input %s is an object, and has others under it; for those, write %v", path, dir)
	case err == nil:
		return l.addObject(o.Bucket, info)
	case listErr != nil:
		return listErr
	case errors.Is(err, fs.ErrNotExist):
		return missing
	default:
		return err
	}
}

// hiddenPart returns a relative path up to its first name that starts with "." or "_", or nothing if it has none.
func hiddenPart(path string) string {
	end := 0
	for name := range strings.SplitSeq(path, "/") {
		if end += len(name) + 1; name != "" && isHidden(name) {
			return path[:end-1]
		}
	}
	return ""
}

func (l *lister) addObject(bucket string, info ObjectInfo) error {
	path := Object{bucket, info.Key}.String()
	id := fileID{storeDevice, uint64(hashOf(path))}
	if err := l.see(id, path); err != nil {
		return err
	}
	return l.addFile(Input{
		Path: path, Size: info.Size, ModTime: hashOf(info.ETag), Device: id.device, inode: id.inode, etag: info.ETag,
	})
}

func (objectForm) open(d FS, in Input, access Access) (Reader, error) {
	return &objectReader{fs: d, input: in, access: access}, nil
}

// objectReader reads an object straight into its caller's buffers.
type objectReader struct {
	fs     FS
	input  Input
	access Access

	mu      sync.Mutex
	inOrder *objectRange
}

func (r *objectReader) ReadAt(p []byte, offset int64) error {
	end := offset + int64(len(p))
	switch {
	case len(p) == 0:
		return nil
	case end > r.input.Size:
		return &fs.PathError{Op: "read", Path: r.input.Path, Err: io.ErrUnexpectedEOF}
	}
	defer r.fs.Disks.waitForStore()()
	if offset >= r.access.Start && end <= r.access.End {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.inOrder == nil || offset > r.inOrder.at {
			r.inOrder.close()
			r.inOrder = r.newRange(offset, min(r.access.End, r.input.Size))
		}
		if offset == r.inOrder.at {
			return r.inOrder.fill(p)
		}
	}
	exact := r.newRange(offset, end)
	defer exact.close()
	return exact.fill(p)
}

func (r *objectReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inOrder.close()
	return nil
}

// objectRange reads a range with one request. If that breaks, the next goes on from where it did.
type objectRange struct {
	request
	input   Input
	at, end int64
	try     *try // nil between two requests
	body    io.ReadCloser
}

func (r *objectReader) newRange(from, to int64) *objectRange {
	return &objectRange{
		request: request{fs: r.fs, op: "read", object: objectAt(r.input.Path)}, input: r.input, at: from, end: to,
	}
}

func (r *objectRange) fill(p []byte) error {
	for len(p) > 0 {
		n, err := r.read(p)
		if p = p[n:]; n > 0 {
			r.at, r.failures, r.silences, r.waited = r.at+int64(n), 0, 0, 0
			r.fs.Disks.countStore(func(c *resultfile.StoreCounters) { c.Read += int64(n) })
		}
		if err == nil || r.at == r.end {
			continue
		}
		if err = r.endTry(err); errors.Is(err, ErrCondition) || errors.Is(err, fs.ErrNotExist) {
			return &ChangedError{r.input.Path}
		}
		if err := r.retry(err); err != nil {
			return err
		}
	}
	if r.try != nil {
		r.try.timer.Stop() // the caller may take its time until the next read
	}
	return nil
}

func (r *objectRange) read(p []byte) (n int, err error) {
	if r.try == nil {
		if r.try, err = r.begin(); err != nil {
			return 0, err
		}
		if r.body, err = r.try.Get(r.try, r.object, r.input.etag, r.at, r.end-r.at); err != nil {
			return 0, err
		}
		storeHasAnswered.Store(true)
	}
	r.try.moved()
	if n, err = r.body.Read(p); err != nil {
		err = &TransientError{Err: fmt.Errorf("the body ended early: %w", err)}
	}
	return n, err
}

func (r *objectRange) endTry(err error) error {
	if r.body != nil {
		_ = r.body.Close() // it was only read
	}
	if r.try != nil {
		err = r.try.end(err)
	}
	r.try, r.body = nil, nil
	return err
}

// close does nothing to a nil range.
func (r *objectRange) close() {
	if r != nil {
		_ = r.endTry(nil)
	}
}
