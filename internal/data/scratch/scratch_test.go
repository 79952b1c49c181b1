package scratch

import (
	"os"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSweepSparesAScratchWhoseLockItCannotMeet(t *testing.T) {
	dir := t.TempDir()
	scratch, err := New(dir)
	check(t, err)
	check(t, scratch.Lock.Close())
	check(t, os.WriteFile(scratch.Path+"/"+LockName, []byte("another host, device 1"), 0o600))
	Sweep(dir)
	if _, err := os.Stat(scratch.Path); err != nil {
		t.Error(err)
	}
}
