package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/measure/meter"
)

// unitReader gives whole units only, as a merge does.
type unitReader struct {
	data []byte
	unit int
}

func (r *unitReader) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		return 0, io.EOF
	}
	if len(p) < r.unit {
		return 0, io.ErrShortBuffer
	}
	n := copy(p[:len(p)-len(p)%r.unit], r.data)
	r.data = r.data[n:]
	return n, nil
}

func TestWritersOfNeighbouringRangesFillOneFile(t *testing.T) {
	random := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	path := filepath.Join(t.TempDir(), "file")
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int{1, 100, Align, 300_001, 1 << 20}).Draw(t, "unit")
		units := rapid.SampledFrom([]int{0, 1, len(random) / unit}).Draw(t, "units")
		data, cut := random[:units*unit], rapid.IntRange(0, units).Draw(t, "cut")*unit
		f, err := FS{Cold: rapid.Bool().Draw(t, "cold")}.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		behind := rapid.Bool().Draw(t, "behind")
		write := func(from, to int) error {
			options := WriterOptions{Offset: int64(from), Unit: unit, Behind: behind, Meter: &meter.Meter{}}
			w, err := f.NewWriter(t.Context(), options)
			if err != nil {
				return err
			}
			_, err = w.ReadFrom(&unitReader{data[from:to], unit})
			return errors.Join(err, w.Flush(), w.Close())
		}
		second := make(chan error)
		go func() { second <- write(cut, len(data)) }()
		err = errors.Join(write(0, cut), <-second, f.Close())
		got, readErr := os.ReadFile(path)
		if err := errors.Join(err, readErr, os.Remove(path)); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("the file has %d bytes, not the %d written: %v", len(got), len(data), err)
		}
	})
}
