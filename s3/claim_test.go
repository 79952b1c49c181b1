package s3

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/test/teststore"
)

// This test of package objects is here, where a store needs no socket, and so the clock can be a fake one.
func TestAClaimLastsUntilItsHolderFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored teststore.Server
		server := requestTo(t, serving(stored.ServeHTTP), time.Minute).server
		objects.UseClient(func(s objects.Store) (objects.Client, error) { return server.newRequest(s), nil })
		s := objects.Store{Context: t.Context()}
		first, err := s.Claim(key, "first")
		check(t, err)
		time.Sleep(time.Minute)
		if _, err := s.Claim(key, "second"); !errors.Is(err, objects.ErrClaimed) {
			t.Errorf("while the holder is alive: got %v", err)
		}
		first.Stop()
		silentSince := time.Now()
		second, err := s.Claim(key, "second")
		check(t, err)
		if err, waited := first.Check(s), time.Since(silentSince); !errors.Is(err, objects.ErrClaimed) ||
			waited < 10*time.Second || waited > 11*time.Second {
			t.Errorf("after %v the first holder got %v", waited, err)
		}
		check(t, errors.Join(first.Release(s), second.Check(s), second.Release(s)))
		if keys, _ := stored.Objects(""); len(keys) > 0 {
			t.Errorf("%q are left", keys)
		}
	})
}
