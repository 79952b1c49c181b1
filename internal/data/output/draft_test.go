package output

import (
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	_ "github.com/dsort/dsort/s3"
	"github.com/dsort/dsort/test/teststore"
)

// A process has one client, so there is one stand-in for a store.
var store teststore.Server

func TestMain(m *testing.M) {
	listener := httptest.NewServer(&store)
	defer listener.Close()
	for _, setting := range teststore.Environment(listener.URL) {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func TestEveryKindOfDraftKeepsOneContract(t *testing.T) {
	const bucket = "s3://" + teststore.Bucket + "/"
	dir := t.TempDir()
	// Each of these returns all the bytes at the path and beside it, so it also finds what a draft has left behind.
	inDir := func() string {
		wantEntries(t, dir, "out")
		data, err := os.ReadFile(dir + "/out")
		check(t, err)
		return string(data)
	}
	inStore := func() string {
		if store.Uploads() > 0 {
			t.Error("an upload is left")
		}
		_, data := store.Objects("")
		return string(data)
	}
	for _, c := range []struct {
		name, path, stagingKey string
		content                func() string
	}{
		{"file", dir + "/out", "", inDir},
		{"object", bucket + "out", "", inStore},
		{"staged object", bucket + "out", bucket + "hidden", inStore},
	} {
		t.Run(c.name, func(t *testing.T) {
			check(t, WriteFile(disk.FS{}, c.path, []byte("older"), DraftOptions{Replace: true}))
			for _, ending := range []struct {
				end  func(Draft) error
				err  error
				want string
			}{
				{Draft.Finish, nil, "older"},
				{func(d Draft) error { return d.Publish(false) }, os.ErrExist, "older"},
				{func(d Draft) error { return d.Publish(true) }, nil, "new"},
			} {
				draft, err := NewDraft(disk.FS{}, c.path, DraftOptions{Replace: true, StagingKey: c.stagingKey})
				check(t, err)
				check(t, draft.fill(func(w io.Writer) error {
					_, err := io.WriteString(w, "new")
					return err
				}))
				if err := ending.end(draft); !errors.Is(err, ending.err) {
					t.Errorf("got %v, want %v", err, ending.err)
				}
				check(t, draft.Discard())
				if got := c.content(); got != ending.want {
					t.Errorf("%q is left, want %q", got, ending.want)
				}
			}
		})
	}
}
