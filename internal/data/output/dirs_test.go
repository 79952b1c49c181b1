package output

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/scratch"
)

func newDirs(t *testing.T, paths ...string) *Dirs {
	t.Helper()
	claim, err := scratch.ClaimShared(paths)
	check(t, err)
	t.Cleanup(func() { check(t, claim.Release(true)) })
	return &Dirs{Naming: Naming{Prefix: "part.", Digits: 2}, Paths: claim.Paths, Staging: claim.Scratch}
}

func commit(t *testing.T, dirs *Dirs, index int, content string, earlier ...Stamp) (Stamp, error) {
	t.Helper()
	file, err := dirs.Create(t.Context(), index, 0, disk.Permissions{})
	check(t, err)
	defer func() { check(t, file.Discard()) }()
	check(t, file.(*pending).Draft.(*FileDraft).WriteAt([]byte(content), 0))
	check(t, file.Finish())
	return file.Commit(earlier)
}

func TestCommitReplacesOnlyAnEarlierAttempt(t *testing.T) {
	dirs := newDirs(t, t.TempDir())
	first, err := commit(t, dirs, 3, "first")
	check(t, err)
	if _, err := commit(t, dirs, 3, "another job's"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a stranger's commit gave %v", err)
	}
	wantContent(t, dirs.Path(first), "first")
	_, err = commit(t, dirs, 3, "second", first)
	check(t, err)
	wantContent(t, dirs.Path(first), "second")
}

func TestCommitNoticesACutAsItNamesTheFile(t *testing.T) {
	dirs := newDirs(t, t.TempDir())
	dirs.Sync = true
	dirs.FS.Fault = func(op, _ string) error {
		if op == "sync directory" {
			return os.Truncate(dirs.Paths[0]+"/part.00", 1)
		}
		return nil
	}
	if _, err := commit(t, dirs, 0, "whole"); !errors.As(err, new(changedError)) {
		t.Errorf("the commit gave %v", err)
	}
}

func TestRemoveTakesOnlyTheStampedFiles(t *testing.T) {
	dirs := newDirs(t, t.TempDir())
	var stamps []Stamp
	for index := range 4 {
		stamp, err := commit(t, dirs, index, "own")
		check(t, err)
		stamps = append(stamps, stamp)
	}
	check(t, os.Remove(dirs.Path(stamps[1])))
	_, err := commit(t, dirs, 2, "a peer's", stamps[2])
	check(t, err)
	check(t, dirs.Remove(stamps[:3]))
	left, err := dirs.Existing()
	check(t, err)
	if len(left) != 2 || left[0].Index != 2 || left[1] != stamps[3] {
		t.Errorf("%+v are left", left)
	}
}

func TestFilesOfAnyPaddingAreFoundAndRemoved(t *testing.T) {
	dirs := newDirs(t, t.TempDir())
	for _, digits := range []int{0, 2, 3} {
		dirs.Naming = Naming{Prefix: "out-", Digits: digits, AnyDigits: true}
		_, err := commit(t, dirs, 7, "data")
		check(t, err)
	}
	check(t, os.WriteFile(dirs.Paths[0]+"/out-+7", nil, 0o666))
	dirs.Naming.Digits = 0
	found, err := dirs.Existing()
	check(t, err)
	var names []string
	for _, stamp := range found {
		names = append(names, dirs.Naming.NameOf(stamp))
	}
	if got := strings.Join(names, " "); got != "out-007 out-07 out-7" {
		t.Fatalf("found %s", got)
	}
	check(t, dirs.Remove(found[:2]))
	left, err := dirs.Existing()
	check(t, err)
	if len(left) != 1 || left[0] != found[2] {
		t.Errorf("%+v are left", left)
	}
}

func TestCheckStep(t *testing.T) {
	for want, change := range map[string]func(path string) error{
		"part.01 was removed":            os.Remove,
		"part.01 was removed or changed": func(path string) error { return os.Truncate(path, 1) },
		"part.011 appeared":              func(path string) error { return os.WriteFile(path+"1", nil, 0o666) },
	} {
		dirs := newDirs(t, t.TempDir(), t.TempDir())
		dirs.Naming = Naming{Prefix: "part.0"}
		stamps := make([]Stamp, 2)
		for index := range stamps {
			var err error
			stamps[index], err = commit(t, dirs, index, "data")
			check(t, err)
		}
		_, err := dirs.Finish(Finishing{Step: Check, Files: stamps, Count: 2})
		check(t, err)
		check(t, change(dirs.Path(stamps[1])))
		_, err = dirs.Finish(Finishing{Step: Check, Files: stamps, Count: 2})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
