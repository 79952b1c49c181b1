package teststore

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// Fault is a way for a request to fail.
type Fault int

// The faults. Those of a body touch only the reading of an object, and otherwise are a Reset.
const (
	SlowDown Fault = iota
	InternalError
	Reset
	// LostAnswer lets the request take effect first.
	LostAnswer
	ShortBody
	StalledBody
)

// Faults stands before a server, and fails a share of its requests at random.
type Faults struct {
	Server http.Handler
	Delay  time.Duration // of every request
	Share  float64
	Kinds  []Fault
	// Holds, unless nil, says which requests get no answer.
	Holds func(*http.Request) bool
	// HasExpired, unless nil, says which requests have a token that has expired.
	HasExpired func(*http.Request) bool

	mu     sync.Mutex
	random *rand.Rand
	count  int
}

// Fail sets Share and Kinds for a server that has been started.
func (f *Faults) Fail(share float64, kinds ...Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Share, f.Kinds = share, kinds
}

// Count returns how many requests it has failed.
func (f *Faults) Count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

// draw takes the kinds in turn, so that few faults have them all.
func (f *Faults) draw() (Fault, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.random == nil {
		f.random = rand.New(rand.NewPCG(1, 1))
	}
	if f.random.Float64() >= f.Share {
		return 0, false
	}
	f.count++
	return f.Kinds[f.count%len(f.Kinds)], true
}

// Hold drops a request once its client has left.
func Hold(r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

func (f *Faults) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(f.Delay)
	if f.Holds != nil && f.Holds(r) {
		Hold(r)
	}
	switch fault, fails := f.draw(); {
	case f.HasExpired != nil && f.HasExpired(r):
		Refuse(w, http.StatusBadRequest, "ExpiredToken")
	case !fails:
		f.Server.ServeHTTP(w, r)
	case fault == SlowDown:
		Refuse(w, http.StatusServiceUnavailable, "SlowDown")
	case fault == InternalError:
		_, _ = io.Copy(io.Discard, r.Body) // so that all of it has to be sent again
		Refuse(w, http.StatusInternalServerError, "InternalError")
	case fault == LostAnswer && r.Method != http.MethodGet:
		f.Server.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case fault >= ShortBody && r.Header.Get("Range") != "":
		f.Server.ServeHTTP(&cutWriter{w, r, fault == StalledBody}, r)
	default:
		panic(http.ErrAbortHandler)
	}
}

// cutWriter sends half of the first piece of a body.
type cutWriter struct {
	http.ResponseWriter
	request *http.Request
	stalls  bool
}

func (w *cutWriter) Write(p []byte) (int, error) {
	_, _ = w.ResponseWriter.Write(p[:len(p)/2]) // it is to fail anyway
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	if w.stalls {
		<-w.request.Context().Done()
	}
	panic(http.ErrAbortHandler)
}
