package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/measure/meter"
)

func TestMappedWritesFillTheirRangesAndCountWhatTheyGot(t *testing.T) {
	const unit = 60_001
	want := make([]byte, 120*unit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	path := filepath.Join(t.TempDir(), "out")
	f, err := FS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	if err := f.OS.Truncate(int64(len(want))); err != nil {
		t.Fatal(err)
	}
	m, err := f.mapWhole(int64(len(want)))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = m.Close() }()
	if errors.Is(populateForWriting(m.bytes[:1]), unix.EINVAL) {
		t.Skip("this kernel is too old for mapped writes")
	}
	fill := func(from, to, has int) (int64, error) {
		options := WriterOptions{Offset: int64(from * unit), Unit: unit, Behind: true, Meter: &meter.Meter{}}
		records := &unitReader{want[from*unit:][:has*unit], unit}
		return m.Fill(t.Context(), options, records, int64((to-from)*unit))
	}
	for _, c := range []struct{ from, to, has, counted int }{
		{35, 120, 85, 85}, {35, 35, 0, 0}, {0, 0, 0, 0},
		{1, 35, 34, 34}, {0, 1, 1, 1}, {0, 40, 39, 39}, {0, 40, 50, 41},
	} {
		n, err := fill(c.from, c.to, c.has)
		if err != nil || n != int64(c.counted*unit) {
			t.Fatalf("%+v: %d bytes, %v", c, n, err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the file has the wrong bytes, %v", err)
	}

	if err := f.OS.Truncate(hugePage); err != nil {
		t.Fatal(err)
	}
	if _, err := fill(0, 120, 120); !errors.Is(err, unix.EIO) {
		t.Errorf("a page that the file cannot supply gave %v", err)
	}
}
