package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func TestScratchMadeAtOnceSurvivesTheOthersSweeps(t *testing.T) {
	parent := t.TempDir()
	var owners sync.WaitGroup
	for range 16 {
		owners.Go(func() {
			for range 50 {
				s, err := New(parent)
				if err == nil {
					Sweep(parent)
					err = os.WriteFile(filepath.Join(s.Path, "run"), nil, 0o666)
				}
				if err == nil {
					err = s.Remove()
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	owners.Wait()
}

// A process may be killed while it makes or removes its scratch, which then has no lock that tells of it.
func TestScratchWithoutALockIsSwept(t *testing.T) {
	if LockReach(t.TempDir()) != wholeVolume {
		t.Skip("the temporary directory is not on a local disk")
	}
	for _, c := range []struct {
		file  string
		age   time.Duration
		stays bool
	}{{"", 0, false}, {LockName, 0, false}, {"run", 0, true}, {"run", 2 * startUpPeriod, false}} {
		parent := t.TempDir()
		path := filepath.Join(parent, hostPrefix()+"0123456789abcdef")
		err := os.Mkdir(path, 0o777)
		if err == nil && c.file != "" {
			err = os.WriteFile(filepath.Join(path, c.file), nil, 0o600)
		}
		if err = errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(-c.age))); err != nil {
			t.Fatal(err)
		}
		Sweep(parent)
		if _, err := os.Stat(path); (err == nil) != c.stays {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
