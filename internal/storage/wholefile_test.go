package storage

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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

func TestOnlyCommitReplaces(t *testing.T) {
	for name, open := range map[string]func(string) (*os.File, error){
		"this file system":  openUnnamed,
		"no nameless files": func(string) (*os.File, error) { return nil, errors.ErrUnsupported },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			check(t, os.WriteFile(path, []byte("older"), 0o600))
			write := func() *WholeFile {
				f := &WholeFile{path: path}
				check(t, f.create(3, open))
				_, err := f.Write([]byte("new"))
				check(t, err)
				wantContent(t, path, "older")
				return f
			}
			check(t, write().Discard())
			f := write()
			check(t, f.Commit())
			check(t, f.Discard())
			wantContent(t, path, "new")
			wantEntries(t, dir, "file")
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
				t.Errorf("the permissions were not kept: %v, %v", info, err)
			}
		})
	}
}

func TestFailedCommitLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	f, err := CreateWhole(dir+"/name", 0)
	check(t, err)
	check(t, os.Mkdir(dir+"/name", 0o777))
	if f.Commit() == nil {
		t.Error("a directory was replaced")
	}
	check(t, f.Discard())
	wantEntries(t, dir, "name")
}

func TestCreateRefusesWhatIsNotAFile(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink("loop", dir+"/loop"))
	for _, path := range []string{"", dir, dir + "/loop", dir + "/missing/file"} {
		if _, err := CreateWhole(path, 0); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
	wantEntries(t, dir, "loop")
}

func TestFillDirClearsADeadStageAndSparesALiveOne(t *testing.T) {
	dir := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(dir, stageName, "dead"), 0o777))
	check(t, FillDir(dir, 0, func(stage string) error {
		check(t, os.WriteFile(stage+"/live", nil, 0o666))
		err := FillDir(dir, 0, func(string) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "another process") {
			t.Errorf("a second writer got %v", err)
		}
		return nil
	}))
	wantEntries(t, dir, "live")
}
