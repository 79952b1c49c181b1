package output

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/scratch"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("%s holds %v, want %v", dir, entries, want)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

// testFileSystems are one that has files without names, and one that has none.
var testFileSystems = map[string]disk.FS{"this file system": {}, "no nameless files": {Fault: func(op, _ string) error {
	if op == "create unnamed" {
		return errors.ErrUnsupported
	}
	return nil
}}}

func draftOf(t *testing.T, files disk.FS, path, content string, options DraftOptions) *FileDraft {
	t.Helper()
	draft, err := NewFileDraft(files, path, options)
	check(t, err)
	_, err = draft.Write([]byte(content))
	check(t, err)
	return draft
}

func TestOnlyPublishReplaces(t *testing.T) {
	for name, files := range testFileSystems {
		t.Run(name, func(t *testing.T) {
			dir, longest := t.TempDir(), strings.Repeat("n", 255)
			path := filepath.Join(dir, longest)
			check(t, os.WriteFile(path, []byte("older"), 0o600))
			options := DraftOptions{Replace: true, Size: 3, Sync: true}
			check(t, draftOf(t, files, path, "new", options).Discard())
			draft := draftOf(t, files, path, "new", options)
			wantContent(t, path, "older")
			check(t, draft.Publish(true))
			check(t, draft.Discard())
			wantContent(t, path, "new")
			wantEntries(t, dir, longest)
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
				t.Errorf("the permissions were not kept: %v, %v", info, err)
			}
		})
	}
}

func TestPublishSparesAFileThatAppearedMeanwhile(t *testing.T) {
	for name, files := range testFileSystems {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			first := draftOf(t, files, dir+"/out", "first", DraftOptions{})
			second := draftOf(t, files, dir+"/out", "second", DraftOptions{})
			check(t, first.Publish(false))
			if _, refused := errors.AsType[*ExistsError](second.Publish(false)); !refused {
				t.Error("the second file was not refused")
			}
			check(t, second.Discard())
			wantContent(t, dir+"/out", "first")
			wantEntries(t, dir, "out")
		})
	}
}

func TestFailedPublishLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	draft := draftOf(t, disk.FS{}, dir+"/name", "", DraftOptions{Replace: true})
	check(t, os.Mkdir(dir+"/name", 0o777))
	if draft.Publish(true) == nil {
		t.Error("a directory was replaced")
	}
	check(t, draft.Discard())
	wantEntries(t, dir, "name")
}

func TestParentsStayOnlyWithTheFile(t *testing.T) {
	dir := t.TempDir()
	check(t, draftOf(t, disk.FS{}, dir+"/a/b/file", "data", DraftOptions{Parents: true}).Discard())
	wantEntries(t, dir)
	check(t, WriteFile(disk.FS{}, dir+"/a/b/file", []byte("data"), DraftOptions{Parents: true}))
	wantContent(t, dir+"/a/b/file", "data")
}

func TestDraftRefusesWhatIsNotAFile(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink("loop", dir+"/loop"))
	for _, path := range []string{"", dir, dir + "/loop", dir + "/missing/file"} {
		if _, err := NewDraft((disk.FS{}), path, DraftOptions{Replace: true}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
	wantEntries(t, dir, "loop")
}

func TestFillDirClearsADeadStageAndSparesALiveOne(t *testing.T) {
	dir := t.TempDir()
	dead, err := scratch.New(dir)
	check(t, err)
	check(t, os.Mkdir(filepath.Join(dead.Path, "dead"), 0o777))
	check(t, dead.Lock.Close())
	check(t, FillDir(disk.FS{}, dir, 0, Naming{}, func(stage Stage) error {
		check(t, os.WriteFile(stage.Path+"/live", nil, 0o666))
		err := FillDir(disk.FS{}, dir, 0, Naming{}, func(Stage) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "another process") {
			t.Errorf("a second writer got %v", err)
		}
		return nil
	}))
	wantEntries(t, dir, "live")
}
