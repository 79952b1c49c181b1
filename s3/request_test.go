package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/test/teststore"
)

// These tests open no socket, so that their clock can be a fake one.

var key = location.Object{Bucket: teststore.Bucket, Key: "key"}

type httpFunc func(*http.Request) (*http.Response, error)

func (f httpFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

func serving(handler http.HandlerFunc) httpFunc {
	return func(r *http.Request) (*http.Response, error) {
		if r.Body == nil {
			r.Body = http.NoBody
		}
		w := httptest.NewRecorder()
		handler(w, r)
		return w.Result(), nil
	}
}

func refusing(status int, code string) httpFunc {
	return serving(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // it comes from memory
		teststore.Refuse(w, status, code)
	})
}

func silent(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

// failingAtFirst gives some attempts to fault, and the later ones to a store that has an object at key.
func failingAtFirst(attempts int, fault httpFunc) httpFunc {
	var store teststore.Server
	store.Put(key.Key, []byte("data"))
	return func(r *http.Request) (*http.Response, error) {
		if attempts--; attempts >= 0 {
			return fault(r)
		}
		return serving(store.ServeHTTP)(r)
	}
}

func requestTo(t *testing.T, transport httpFunc, timeout time.Duration) *request {
	keys := &keyring{current: aws.Credentials{AccessKeyID: teststore.Key, SecretAccessKey: teststore.Secret}}
	s := &server{keys: keys, sdk: sdk.New(sdk.Options{
		BaseEndpoint: new("http://127.0.0.1"), UsePathStyle: true, Region: defaultRegion, HTTPClient: transport,
		Credentials: keys,
	})}
	return s.newRequest(objects.Store{Context: t.Context(), StallTimeout: timeout, Counter: &objects.Counter{}})
}

func TestRequestsAreTriedAgainWithinTheTimeout(t *testing.T) {
	const never, usual = 1000, 2 * time.Minute
	busy := refusing(http.StatusServiceUnavailable, "SlowDown")
	reset := func(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF }
	for _, c := range []struct {
		name             string
		timeout, longest time.Duration
		hasAnswered      bool
		faults           int
		fault            httpFunc
		want             string
	}{
		{"the first request is lost", 2 * time.Second, time.Second, false, 1, silent, ""},
		{"the first three are", 3 * time.Second, 3 * time.Second, false, 3, silent, ""},
		{"a wrong address", usual, 16 * time.Second, false, never, silent, "for 15s; check AWS_ENDPOINT_URL"},
		{"one with a short timeout", time.Second, 2 * time.Second, false, never, silent, "check AWS_ENDPOINT_URL"},
		{"one that resets", usual, 350 * time.Millisecond, false, 4, reset, "check AWS_ENDPOINT_URL"},
		{"a store that falls silent for a while", usual, usual, true, 3, silent, ""},
		{"one that stays so", usual, 2 * usual, true, never, silent, "after 4 tries within 2m0s"},
		{"a store that is busy once", usual, 50 * time.Millisecond, false, 1, busy, ""},
		{"one that is busy for a while", usual, 63 * time.Second, false, 13, busy, ""},
		{"one that stays busy", usual, usual + longestPause, false, never, busy, "(--stall-timeout): 503 SlowDown"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := requestTo(t, failingAtFirst(c.faults, c.fault), c.timeout)
			r.hasAnswered.Store(c.hasAnswered)
			start := time.Now()
			_, err := r.Head(key)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) ||
				time.Since(start) > c.longest {
				t.Errorf("%s: got %v after %v", c.name, err, time.Since(start))
			}
			if counts := r.store.Counter.Counts(); counts.Gets != counts.Retries+1 ||
				err == nil && counts.Retries != int64(c.faults) {
				t.Errorf("%s: counted %+v", c.name, counts)
			}
		})
	}
}

func TestABodyIsSentAndCountedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := requestTo(t, failingAtFirst(2, refusing(http.StatusInternalServerError, "InternalError")), time.Minute)
		err := r.Put(key, 1, objects.Body{Data: []byte("123456789"), CRC32C: 0xe3069283}, false)
		want := meter.StoreCounters{Puts: 3, Retries: 2, Written: 27}
		if counts := r.store.Counter.Counts(); err != nil || counts != want {
			t.Errorf("got %v, and counted %+v", err, counts)
		}
	})
}

func TestASlowUploadIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := requestTo(t, serving(func(_ http.ResponseWriter, r *http.Request) {
			for err := error(nil); err == nil; _, err = r.Body.Read(make([]byte, 1)) {
				time.Sleep(time.Second / 2)
			}
			if err := context.Cause(r.Context()); err != nil {
				t.Error(err)
			}
		}), stallPart*time.Second)
		if err := r.Put(key, 1, objects.Body{Data: make([]byte, 100)}, false); err != nil {
			t.Error(err)
		}
	})
}

func TestABodyWithNoByteIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		empty := serving(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusPartialContent) })
		_, err := requestTo(t, empty, time.Second).Get(key, "etag", 0, 4)
		if err == nil || !strings.Contains(err.Error(), "(--stall-timeout): the body ended early") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRefusalsAreExplainedAndNotTriedAgain(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, says string
		is         error
	}{
		{http.StatusForbidden, "AccessDenied", "403 AccessDenied; these credentials need the right", fs.ErrPermission},
		{http.StatusForbidden, "InvalidAccessKeyId", "check AWS_ACCESS_KEY_ID", nil},
		{http.StatusNotFound, "NoSuchKey", "404 NoSuchKey", fs.ErrNotExist},
		{http.StatusNotFound, "NoSuchBucket", "check the bucket's name", nil},
		{http.StatusPreconditionFailed, "PreconditionFailed", "412", objects.ErrCondition},
		{http.StatusNotImplemented, "NotImplemented", "501", errors.ErrUnsupported},
		{http.StatusBadRequest, "NotImplemented", "400", errors.ErrUnsupported},
	} {
		r := requestTo(t, refusing(c.status, c.code), time.Minute)
		err := r.Delete(key, "")
		if err == nil || !strings.Contains(err.Error(), c.says) || !errors.Is(errors.Unwrap(err), c.is) ||
			r.store.Counter.Counts() != (meter.StoreCounters{Others: 1}) {
			t.Errorf("%s: got %v, and counted %+v", c.code, err, r.store.Counter.Counts())
		}
	}
}

func TestAStoreThatIgnoresAConditionOrARangeIsCaught(t *testing.T) {
	whole := serving(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Etag", `"new"`)
		_, _ = io.WriteString(w, "data") // it goes to memory
	})
	if _, err := requestTo(t, whole, time.Minute).Get(key, "old", 0, 4); !errors.Is(err, objects.ErrCondition) {
		t.Errorf("another version: got %v", err)
	}
	if _, err := requestTo(t, whole, time.Minute).Get(key, "new", 2, 2); err == nil {
		t.Error("the whole object was taken for a range")
	}
}
