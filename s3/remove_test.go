package s3

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/test/teststore"
)

func TestObjectsAreRemovedThoughTheirVersionsCannotBeListed(t *testing.T) {
	for _, c := range []struct {
		status        int
		code, version string
		want          error
	}{
		{http.StatusForbidden, "AccessDenied", "", nil},
		{http.StatusForbidden, "AccessDenied", "1", objects.ErrVersionsStay},
		{http.StatusBadRequest, "InvalidArgument", "", nil},
		{http.StatusNotImplemented, "NotImplemented", "1", nil},
	} {
		var stored teststore.Server
		stored.Put(key.Key, nil)
		server := requestTo(t, serving(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("versions") {
				teststore.Refuse(w, c.status, c.code)
				return
			}
			w.Header().Set("X-Amz-Version-Id", c.version)
			stored.ServeHTTP(w, r)
		}), time.Minute).server
		objects.UseClient(func(s objects.Store) (objects.Client, error) { return server.newRequest(s), nil })
		err := objects.Store{Context: t.Context()}.RemoveAll(key)
		if left, _ := stored.Objects(""); len(left) > 0 || !errors.Is(err, c.want) {
			t.Errorf("%s with the version %q: got %v, and %q are left", c.code, c.version, err, left)
		}
	}
}
