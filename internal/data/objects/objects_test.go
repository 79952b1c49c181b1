package objects_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	_ "github.com/dsort/dsort/s3"
	"github.com/dsort/dsort/test/teststore"
)

// A process has one client, so all tests share one stand-in for a store, each under its own prefix.
var (
	server teststore.Server
	faults = teststore.Faults{Server: &server}
)

func TestMain(m *testing.M) {
	listener := httptest.NewServer(&faults)
	defer listener.Close()
	for _, setting := range teststore.Environment(listener.URL) {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) (objects.Store, func(name string) location.Object) {
	t.Cleanup(func() { faults.Fail(0) })
	prefix := fmt.Sprint(t.Name(), rand.Uint64(), "/")
	return objects.Store{Context: t.Context(), StallTimeout: time.Hour, Counter: &objects.Counter{}},
		func(name string) location.Object {
			return location.Object{Bucket: teststore.Bucket, Key: prefix + name}
		}
}

func putRandom(t *testing.T, s objects.Store, object location.Object) ([]byte, objects.Info) {
	t.Helper()
	data := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	check(t, s.Put(object, data))
	info, err := s.Head(object)
	check(t, err)
	return data, info
}

func TestReadsInOrderTakeOneRequest(t *testing.T) {
	s, at := newStore(t)
	data, info := putRandom(t, s, at("a"))
	r := s.Open(at("a"), info, 0, info.Size)
	defer func() { check(t, r.Close()) }()
	requests := s.Counter.Counts().Gets
	for _, read := range []struct{ offset, requests int64 }{{0, 1}, {1000, 0}, {500, 1}, {2000, 0}, {9000, 1}} {
		got := make([]byte, 1000)
		check(t, r.ReadAt(got, read.offset))
		requests += read.requests
		if !bytes.Equal(got, data[read.offset:][:1000]) || s.Counter.Counts().Gets != requests {
			t.Errorf("at %d: wrong bytes, or %d requests for %d", read.offset, s.Counter.Counts().Gets, requests)
		}
	}
	if err := r.ReadAt(make([]byte, 2), info.Size-1); err == nil {
		t.Error("a read past the end succeeded")
	}
}

func TestABrokenBodyIsResumedWhereItStopped(t *testing.T) {
	for _, fault := range []teststore.Fault{teststore.ShortBody, teststore.StalledBody} {
		s, at := newStore(t)
		faults.Fail(0)
		data, info := putRandom(t, s, at("a"))
		if fault == teststore.StalledBody {
			s.StallTimeout = 8 * time.Second // an attempt stalls after an eighth of this
		}
		r := s.Open(at("a"), info, 0, info.Size)
		got := make([]byte, len(data))
		faults.Fail(1, fault)
		check(t, r.ReadAt(got[:1], 0))
		faults.Fail(0)
		check(t, errors.Join(r.ReadAt(got[1:], 1), r.Close()))
		if counts := s.Counter.Counts(); !bytes.Equal(got, data) || counts.Read != info.Size || counts.Retries == 0 {
			t.Errorf("fault %d: wrong bytes, or wrong counts %+v", fault, counts)
		}
	}
}

func TestAReplacedOrRemovedObjectHasChanged(t *testing.T) {
	s, at := newStore(t)
	_, info := putRandom(t, s, at("a"))
	for _, change := range []func() error{
		func() error { return s.Put(at("a"), []byte("other")) },
		func() error { return s.Remove(at("a")) },
	} {
		check(t, change())
		if err := s.Open(at("a"), info, 0, 0).ReadAt(make([]byte, 1), 0); !errors.Is(err, objects.ErrChanged) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnUploadTakesOnlyAFreeKeyAndRetractsOnlyItself(t *testing.T) {
	s, at := newStore(t)
	holds := func(want string) {
		t.Helper()
		if _, got := server.Objects(at("").Key); string(got) != want || server.Uploads() > 0 {
			t.Errorf("the store holds %q and %d uploads, want %q", got, server.Uploads(), want)
		}
	}
	upload := func(text string) *objects.Upload {
		u := s.NewUpload(at("a"))
		check(t, u.PutPart(t.Context(), 1, []byte(text)))
		return u
	}
	first := upload("first")
	check(t, errors.Join(first.Publish(false), first.Discard()))
	second := upload("second")
	if err := second.Publish(false); !errors.Is(err, objects.ErrCondition) {
		t.Errorf("a key that is taken: got %v", err)
	}
	check(t, second.Discard())
	holds("first")
	third := upload("third")
	check(t, errors.Join(third.Publish(true), first.Retract()))
	holds("third")
	check(t, third.Retract())
	holds("")
}

func TestMoveKeepsTheTagAndProbeLeavesNothing(t *testing.T) {
	s, at := newStore(t)
	u := s.NewUpload(at("from"))
	check(t, errors.Join(u.PutPart(t.Context(), 1, []byte("data")), u.Publish(false), s.Probe(at(""), true)))
	check(t, s.Move(at("from"), at("to"), false))
	moved, err := s.Head(at("to"))
	check(t, err)
	if keys, data := server.Objects(at("").Key); len(keys) != 1 || string(data) != "data" || moved.Tag != u.Info().Tag {
		t.Errorf("the store holds %v with %q, and the tag is %v", keys, data, moved.Tag)
	}
}

func TestListingsHaveEveryPageAndRemoveAllKeepsToItsPrefix(t *testing.T) {
	s, at := newStore(t)
	const count = 1001
	for i := range count {
		server.Put(at(fmt.Sprint("many/", i)).Key, nil)
	}
	check(t, errors.Join(s.Put(at("few/a"), nil), s.NewUpload(at("few/b")).Begin(), s.RemoveAll(at("few/"))))
	listed := 0
	check(t, s.Each(at(""), func(objects.Info) error {
		listed++
		return nil
	}))
	if _, err := s.Head(at("few/a")); listed != count || server.Uploads() > 0 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%d objects and %d uploads are left; %v", listed, server.Uploads(), err)
	}
}

func TestRemoveAllDeletesInBatchesAndAbortsEveryPageOfUploads(t *testing.T) {
	s, at := newStore(t)
	const uploads = 5
	for i := range uploads {
		check(t, s.NewUpload(at(fmt.Sprint("upload", i))).Begin())
	}
	for i := range 2001 {
		server.Put(at(fmt.Sprint(i)).Key, nil)
	}
	s.Counter = &objects.Counter{}
	check(t, s.RemoveAll(at("")))
	keys, _ := server.Objects(at("").Key)
	if deletions := s.Counter.Counts().Others; len(keys) > 0 || server.Uploads() > 0 || deletions != uploads+3 {
		t.Errorf("%d requests have left %d objects and %d uploads", deletions, len(keys), server.Uploads())
	}
}

func TestEraseEachLeavesTheObjectsOfOthers(t *testing.T) {
	s, at := newStore(t)
	tag := objects.NewTag()
	check(t, errors.Join(s.NewTaggedUpload(at("own"), tag).Publish(false), s.NewUpload(at("dsort's")).Publish(false),
		s.Put(at("foreign"), nil), s.EraseEach(at(""), tag)))
	if keys, _ := server.Objects(at("").Key); !slices.Equal(keys, []string{at("dsort's").Key, at("foreign").Key}) {
		t.Errorf("%q are left", keys)
	}
}

func TestAClaimPassesToTheSameOwnerAndTheHolderFindsOut(t *testing.T) {
	s, at := newStore(t)
	first, err := s.Claim(at("part"), "job")
	check(t, err)
	first.Stop()
	check(t, first.Check(s))
	second, err := s.Claim(at("part"), "job")
	check(t, err)
	if err := first.Check(s); !errors.Is(err, objects.ErrClaimed) {
		t.Errorf("the first holder got %v", err)
	}
	check(t, errors.Join(first.Release(s), second.Check(s), second.Release(s)))
	if keys, _ := server.Objects(at("").Key); len(keys) > 0 {
		t.Errorf("%q are left", keys)
	}
}
