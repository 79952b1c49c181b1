package objects

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/measure/meter"
)

// ErrChanged says that an object has been replaced or removed since it was listed.
var ErrChanged = errors.New("the object has changed")

// Reader reads an object straight into its caller's buffers. Reads may run concurrently.
type Reader struct {
	store      Store
	object     location.Object
	info       Info
	start, end int64

	mu      sync.Mutex
	inOrder *objectRange
}

// Open returns a reader of an object as it was listed. The bytes from start up to end will be read in order, and so
// take one request.
func (s Store) Open(object location.Object, info Info, start, end int64) *Reader {
	return &Reader{store: s, object: object, info: info, start: start, end: min(end, info.Size)}
}

// ReadAt fills p.
func (r *Reader) ReadAt(p []byte, offset int64) error {
	end := offset + int64(len(p))
	switch {
	case len(p) == 0:
		return nil
	case end > r.info.Size:
		return &fs.PathError{Op: "read", Path: r.object.String(), Err: io.ErrUnexpectedEOF}
	}
	defer r.store.Counter.wait()()
	if offset >= r.start && end <= r.end {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.inOrder == nil || offset > r.inOrder.at {
			r.inOrder.close()
			r.inOrder = r.newRange(offset, r.end)
		}
		if offset == r.inOrder.at {
			return r.inOrder.fill(p)
		}
	}
	exact := r.newRange(offset, end)
	defer exact.close()
	return exact.fill(p)
}

// Close ends the request that is open, if any.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inOrder.close()
	return nil
}

func (r *Reader) newRange(from, to int64) *objectRange {
	read := request{store: r.store, op: "read", object: r.object}
	return &objectRange{request: read, etag: r.info.ETag, at: from, end: to}
}

// objectRange reads a range with one request. If that breaks, the next goes on from where it did.
type objectRange struct {
	request
	etag    string
	at, end int64
	try     *try // nil between two requests
	body    io.ReadCloser
}

func (r *objectRange) fill(p []byte) error {
	for len(p) > 0 {
		n, err := r.read(p)
		if p = p[n:]; n > 0 {
			r.at, r.failures, r.silences, r.waited = r.at+int64(n), 0, 0, 0
			r.store.Counter.count(func(c *meter.StoreCounters) { c.Read += int64(n) })
		}
		if err == nil || r.at == r.end {
			continue
		}
		if err = r.endTry(err); errors.Is(err, ErrCondition) || errors.Is(err, fs.ErrNotExist) {
			return ErrChanged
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
		if r.body, err = r.try.Get(r.try, r.object, r.etag, r.at, r.end-r.at); err != nil {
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
