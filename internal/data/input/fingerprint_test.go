package input

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
)

// fingerprintInParts gives each part of the data a file and a sequence of its own, as workers on local storage have.
func fingerprintInParts(t *testing.T, data []byte, partBytes int) (sum Fingerprint) {
	t.Helper()
	var position int64
	for part := range slices.Chunk(data, partBytes) {
		path := filepath.Join(t.TempDir(), "part")
		if err := os.WriteFile(path, part, 0o666); err != nil {
			t.Fatal(err)
		}
		listing, err := List(disk.FS{}, []string{path})
		if err != nil {
			t.Fatal(err)
		}
		whole := Part{Length: int64(len(part)), Position: position, Total: int64(len(data))}
		fingerprint, err := NewSequence(disk.FS{}, listing.Files).Fingerprint(t.Context(), whole)
		if err != nil {
			t.Fatal(err)
		}
		sum += fingerprint
		position += whole.Length
	}
	return sum
}

func TestFingerprintDependsOnOrderAndNotOnDivision(t *testing.T) {
	for _, size := range []int{5, 10_000, 300_000} {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(rand.New(rand.NewPCG(1, uint64(i))).Uint32())
		}
		whole := fingerprintInParts(t, data, size)
		if divided := fingerprintInParts(t, data, size/7+1); divided != whole {
			t.Errorf("%d bytes: %v in one file, and %v in several", size, whole, divided)
		}
		slices.Reverse(data)
		if fingerprintInParts(t, data, size) == whole {
			t.Errorf("%d bytes: the order does not count", size)
		}
	}
}

func TestFingerprintStaysAsStored(t *testing.T) {
	data := slices.Repeat([]byte("0123456789abcdefg"), 20_000)
	if got := fingerprintInParts(t, data, len(data)).String(); got != "49a002dae728d459" {
		t.Errorf("got %s", got)
	}
}
