package machine

import (
	"os"
	"path/filepath"
	"runtime/trace"
	"sync"
	"testing"
	"time"
)

func TestATraceTellsSerialWorkFromParallel(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace")
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := trace.Start(f); err != nil {
		t.Skip(err)
	}
	spin := func() {
		for start := time.Now(); time.Since(start) < 30*time.Millisecond; {
			continue
		}
	}
	together := func(phase string, work func()) {
		trace.Log(t.Context(), "phase", phase)
		var all sync.WaitGroup
		for range 8 {
			all.Go(work)
		}
		all.Wait()
	}
	together("parallel", spin)
	var mu sync.Mutex
	together("locked", func() {
		mu.Lock()
		defer mu.Unlock()
		spin()
	})
	trace.Log(t.Context(), "link", "1 10")
	trace.Log(t.Context(), "link", "2 10")
	trace.Log(t.Context(), "link", "1 30")
	trace.Log(t.Context(), "phase", "")
	trace.Stop()
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	phases, err := readSpread(path, 8)
	if err != nil {
		t.Fatal(err)
	}
	parallel, locked := phases["parallel"].shares(), phases["locked"].shares()
	if parallel.serial >= locked.serial || parallel.lock >= locked.lock || locked.link != 75 {
		t.Errorf("in parallel %+v, and under a lock %+v", parallel, locked)
	}
}
