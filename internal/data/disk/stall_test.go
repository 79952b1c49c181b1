package disk

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const stallTimeout = 200 * time.Millisecond

// hang returns a fault that holds up reads of one file until the test ends.
func hang(t *testing.T, path string) func(op, path string) error {
	return func(op, at string) error {
		if op == "read" && at == path {
			<-t.Context().Done()
		}
		return nil
	}
}

func TestACallStallsOnlyOnceItsDiskHasStoppedMoving(t *testing.T) { synctest.Test(t, stallOnce) }

func stallOnce(t *testing.T) {
	dir, disks := t.TempDir(), &Disks{}
	disks.Name(dir)
	files := FS{Disks: disks, Fault: hang(t, filepath.Join(dir, "stuck"))}
	read := func(name string) error {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte{1}, 0o666); err != nil {
			return err
		}
		f, err := files.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(f.ReadAt(make([]byte, 1), 0), f.Close())
	}
	var lastMoved atomic.Pointer[time.Time]
	go func() {
		for start := time.Now(); time.Since(start) < 3*stallTimeout; time.Sleep(stallTimeout / 20) {
			lastMoved.Store(new(time.Now()))
			_ = read("moving") // a failure moves too
		}
	}()
	watch := StallWatch{Timeout: stallTimeout, AboveKernel: true, Dirs: func() []string { return []string{dir} }}
	err := disks.UnlessStalled(watch, func() error { return read("stuck") })
	want := &StallError{Dir: dir, Op: "read", Path: filepath.Join(dir, "stuck"), Timeout: stallTimeout}
	if !reflect.DeepEqual(err, want) || time.Since(*lastMoved.Load()) < stallTimeout {
		t.Errorf("got %v, %v after the disk last moved", err, time.Since(*lastMoved.Load()))
	}

	disks.Abandon(dir)
	if err := disks.UnlessStalled(watch, func() error { time.Sleep(2 * stallTimeout); return nil }); err != nil {
		t.Errorf("the same stall is reported again: %v", err)
	}
}

func TestIsWithin(t *testing.T) {
	for path, want := range map[string]bool{"/a/b": true, "/a/b/": true, "/a/b/c": true, "/a/bc": false, "/a": false} {
		if IsWithin(path, "/a/b") != want || IsWithin(path, "/a/b/") != want || !IsWithin(path, "/") {
			t.Errorf("%s is not judged %v", path, want)
		}
	}
}
