package disk

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/deepdisk"
)

// depthAfter returns the depth that a gauge settles on, for a device that serves so many requests at once and a caller
// that has at most so many.
func depthAfter(atOnce, offered int) int {
	var g depthGauge
	var now time.Time
	var ends []time.Time // of the requests under way, in order
	for range 20 * MaxDepth {
		for len(ends) < min(g.depth(), offered) {
			start := now
			if len(ends) >= atOnce {
				start = ends[len(ends)-atOnce]
			}
			ends = append(ends, start.Add(time.Millisecond))
			g.change(1, 1<<20, now)
		}
		now = ends[0]
		ends = slices.Delete(ends, 0, 1)
		g.change(-1, 1<<20, now)
	}
	return g.depth()
}

func TestTheDepthRisesUntilTheRateStopsRising(t *testing.T) {
	for _, c := range []struct {
		name                  string
		atOnce, offered, want int
	}{
		{"a spinning disk", 1, 1000, 2 * MinDepth},
		{"one drive", 16, 1000, 32},
		{"an array", 64, 1000, MaxDepth},
		{"more than the limit", 1000, 1000, MaxDepth},
		{"an array that is hardly used", 64, 2, MinDepth},
	} {
		if got := depthAfter(c.atOnce, c.offered); got != c.want {
			t.Errorf("%s: a depth of %d, want %d", c.name, got, c.want)
		}
	}
}

func TestAWriterKeepsADeepDeviceBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := deepdisk.New("write")
		f, err := FS{Cold: true, Disks: &Disks{}, Fault: device.Serve}.Create(filepath.Join(t.TempDir(), "file"))
		if err != nil {
			t.Fatal(err)
		}
		data := make([]byte, 10*deepdisk.Depth*MinWriteStep)
		device.WantBusy(t, func() error {
			options := WriterOptions{Step: MinWriteStep, Memory: 32 << 20, Meter: &meter.Meter{}}
			w, err := f.NewWriter(t.Context(), options)
			if err != nil {
				return err
			}
			_, err = w.Write(data)
			return errors.Join(err, w.Flush(), w.Close())
		})
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
}

// More reads than a device's queue has slots go at once, and each must get its own bytes or the end of the file.
func TestConcurrentDirectReadsGetTheirOwnBytes(t *testing.T) {
	const reads = 3 * MaxDepth
	data := make([]byte, reads*Align+77)
	for i := range data {
		data[i] = byte(i ^ i>>12 ^ i>>20)
	}
	f, err := FS{Cold: true, Disks: &Disks{}}.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	pages, err := mem.Alloc(reads * 4 * Align)
	if err := errors.Join(err, f.WriteAt(data, 0)); err != nil {
		t.Fatal(err)
	}
	done := make(chan bool)
	for i := range reads {
		go func() {
			offset, length := i*Align+i*i%Align, 1+i*997%(3*Align)
			into := pages[i*4*Align+offset%Align:][:length]
			err := f.ReadAt(into, int64(offset))
			if offset+length > len(data) {
				done <- err != nil
				return
			}
			done <- err == nil && bytes.Equal(into, data[offset:offset+length])
		}()
	}
	for range reads {
		if !<-done {
			t.Error("a read gave wrong bytes, or the wrong outcome")
		}
	}
	if err := errors.Join(f.Close(), mem.Free(pages)); err != nil {
		t.Error(err)
	}
}
