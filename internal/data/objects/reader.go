package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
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
	inOrder objectRange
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
		if offset >= r.inOrder.at {
			if offset > r.inOrder.at {
				r.inOrder.close()
			}
			r.inOrder.at = offset
			return r.fill(p, &r.inOrder, r.end)
		}
	}
	exact := objectRange{at: offset}
	defer exact.close()
	return r.fill(p, &exact, end)
}

// Close ends the request that is open, if any.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inOrder.close()
	return nil
}

// objectRange is a place in an object, with the body of the request that reads on from there, if one is open.
type objectRange struct {
	at   int64
	body io.ReadCloser
}

func (r *objectRange) close() {
	if r.body != nil {
		_ = r.body.Close() // it was only read
		r.body = nil
	}
}

// fill reads from a range that goes up to end. If a body breaks or stalls, which the client's own attempts do not
// cover, another request goes on from where it did. That cannot go on for ever, since each body has at least a byte.
func (r *Reader) fill(p []byte, from *objectRange, end int64) error {
	for len(p) > 0 {
		if from.body == nil {
			err := r.store.ask("read", r.object, func(c Client) (err error) {
				from.body, err = c.Get(r.object, r.info.ETag, from.at, end-from.at)
				return err
			})
			if errors.Is(err, ErrCondition) || errors.Is(err, fs.ErrNotExist) {
				return ErrChanged
			} else if err != nil {
				return err
			}
		}
		n, err := from.body.Read(p)
		p = p[n:]
		from.at += int64(n)
		r.store.Counter.Add(meter.StoreCounters{Read: int64(n)})
		if err != nil && from.at < end {
			from.close()
			if !parallel.Pause(r.store.Context, rand.N(FirstPause)) {
				return context.Cause(r.store.Context)
			}
			r.store.Counter.Add(meter.StoreCounters{Retries: 1})
		}
	}
	return nil
}
