package objects

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// A request is given up after this part of the patience without a byte. Each further try may take twice as long.
	silencePart, leastSilence = 8, 200 * time.Millisecond
	// The pause between two tries doubles, and is drawn at random below that.
	firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second
	// A store that has never answered gets only so many tries, and so much time. Its address is most likely wrong.
	triesAtFirst, patienceAtFirst = 4, 15 * time.Second
)

var (
	errSilent = errors.New("the request made no progress")
	// storeHasAnswered is about the process's one client.
	storeHasAnswered atomic.Bool
)

// price is the class of requests that stores charge alike.
type price int

const (
	asGet price = iota // and HEAD
	asPut              // and LIST, and all that makes an upload
	asFree
)

// request is all the tries at one request, or at reading one range.
type request struct {
	store  Store
	op     string
	object location.Object
	price  price

	failures, silences int
	// waited is the time since the last progress, in tries and pauses. A process that was suspended blames nobody.
	waited time.Duration
}

// silence is how long the current try may go without a byte.
func (r *request) silence() time.Duration {
	return max(r.store.patience()/silencePart, leastSilence) << r.silences
}

// try is one request under way. It is ended if it is silent for too long.
type try struct {
	context.Context
	Client
	cancel  context.CancelCauseFunc
	silence time.Duration
	timer   *time.Timer
}

func (r *request) begin() (*try, error) {
	if r.object.Bucket == "" {
		return nil, errors.New("it names no bucket; write it like s3://bucket/prefix")
	}
	client, err := connect()
	if err != nil {
		return nil, err
	}
	r.store.Counter.count(func(c *meter.StoreCounters) {
		switch r.price {
		case asGet:
			c.Gets++
		case asPut:
			c.Puts++
		case asFree:
			c.Others++
		}
	})
	t := &try{Client: client, silence: r.silence()}
	t.Context, t.cancel = context.WithCancelCause(r.store.Context)
	t.timer = time.AfterFunc(t.silence, func() { t.cancel(errSilent) })
	return t, nil
}

func (t *try) moved() { t.timer.Reset(t.silence) }

// allowSilence is for a request on which the store works for long before it answers.
func (t *try) allowSilence(limit time.Duration) { t.timer.Reset(max(t.silence, limit)) }

// end returns the try's outcome, with its silence in place of what has followed from that.
func (t *try) end(err error) error {
	t.timer.Stop()
	if err != nil && errors.Is(context.Cause(t), errSilent) {
		err = &TransientError{Err: fmt.Errorf("%w for %v", errSilent, t.silence)}
	}
	t.cancel(nil)
	return err
}

// retry returns nil once it is time to try again after a failure, and otherwise the request's error.
func (r *request) retry(failure error) error {
	ctx := r.store.Context
	transient, mayPass := errors.AsType[*TransientError](failure)
	if mayPass && transient.Answered {
		storeHasAnswered.Store(true)
	}
	if errors.Is(failure, errSilent) {
		r.waited += r.silence()
		r.silences++
	}
	r.failures++
	isLateAtFirst := r.failures >= triesAtFirst || r.waited >= min(patienceAtFirst, r.store.patience())
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !mayPass:
		return fmt.Errorf("cannot %s %v: %w", r.op, r.object, failure)
	case !storeHasAnswered.Load() && isLateAtFirst:
		return fmt.Errorf("cannot %s %v: %w; check AWS_ENDPOINT_URL and AWS_REGION", r.op, r.object, failure)
	case r.waited >= r.store.patience():
		return fmt.Errorf("cannot %s %v, after %d tries within %v (--stall-timeout): %w",
			r.op, r.object, r.failures, r.store.patience(), failure)
	}
	r.store.Counter.count(func(c *meter.StoreCounters) { c.Retries++ })
	pause := rand.N(min(firstPause<<min(r.failures-1, 16), longestPause, r.store.patience()))
	r.waited += pause
	if !parallel.Pause(ctx, pause) {
		return context.Cause(ctx)
	}
	return nil
}

// ask makes a request, again if that fails for a reason that may pass.
func (s Store) ask(p price, op string, o location.Object, send func(*try) error) error {
	defer s.Counter.wait()()
	for r := (request{store: s, op: op, object: o, price: p}); ; {
		t, err := r.begin()
		if err == nil {
			err = t.end(send(t))
		}
		if err == nil {
			storeHasAnswered.Store(true)
			return nil
		}
		if err := r.retry(err); err != nil {
			return err
		}
	}
}

// send makes a request with a body. Once it returns, nothing reads the data any more.
func (s Store) send(o location.Object, data []byte, put func(*try, Body) error) error {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return s.ask(asPut, "write", o, func(t *try) error {
		body := &bodyReader{left: data, try: t, counter: s.Counter}
		defer body.close()
		return put(t, Body{body, int64(len(data)), sum})
	})
}

// bodyReader keeps the HTTP client, which may read on after a failure, from memory that has been unmapped.
type bodyReader struct {
	try     *try
	counter *Counter

	mu     sync.Mutex
	left   []byte
	closed bool
}

func (b *bodyReader) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case len(b.left) == 0:
		return 0, io.EOF
	case b.closed:
		return 0, io.ErrClosedPipe
	}
	n := copy(p, b.left)
	b.left = b.left[n:]
	b.try.moved()
	b.counter.count(func(c *meter.StoreCounters) { c.Written += int64(n) })
	return n, nil
}

func (b *bodyReader) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
}
