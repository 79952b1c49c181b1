package storage

import (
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
				s, err := NewScratch(parent)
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

func TestScratchThatWasNeverLockedIsSweptOnlyWhenOld(t *testing.T) {
	parent := t.TempDir()
	path := filepath.Join(parent, hostPrefix()+"0123456789abcdef")
	if err := os.Mkdir(path, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, age := range []time.Duration{0, 2 * infancy} {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		Sweep(parent)
		if _, err := os.Stat(path); (err == nil) != (age == 0) {
			t.Errorf("at an age of %v: %v", age, err)
		}
	}
}
