package input

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/deepdisk"
)

// writeInputs makes files of these sizes, said to be on two devices, and returns them with their bytes.
func writeInputs(t *testing.T, sizes ...int) (files []File, all []byte) {
	dir, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	for i, size := range sizes {
		data := make([]byte, size)
		_, _ = random.Read(data)
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), data, 0o666); err != nil {
			t.Fatal(err)
		}
		all = append(all, data...)
	}
	listing, err := ListInputs([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	for i := range listing.Files {
		listing.Files[i].Device += disk.Device(i % 2)
	}
	return listing.Files, all
}

func failing(failed string, err error) func(op, path string) error {
	return func(op, _ string) error {
		if op == failed {
			return err
		}
		return nil
	}
}

func TestEveryWayOfLoadingGivesTheSameBytes(t *testing.T) {
	files, all := writeInputs(t, 5_000_100, 0, 7, 2*disk.Align, 3_000_000)
	ranges := [][2]int{{0, len(all)}, {100, 5_000_000}, {4_999_999, 5_000_200}, {5_100_001, len(all)}, {9, 10}}
	for name, fs := range map[string]disk.FS{
		"warm":               {},
		"cold":               {Cold: true},
		"without mappings":   {Fault: failing("map", unix.ENODEV)},
		"without direct I/O": {Cold: true, Fault: failing("open direct", unix.EINVAL)},
	} {
		for _, r := range ranges {
			c, err := NewSequence(fs, files).Load(t.Context(), int64(r[0]), int64(r[1]-r[0]), 3, &meter.Meter{})
			if err != nil || !bytes.Equal(c.Bytes, all[r[0]:r[1]]) {
				t.Fatalf("%s: range %v has the wrong bytes, %v", name, r, err)
			}
			if err := c.Close(); err != nil {
				t.Fatal(name, err)
			}
		}
	}
}

func TestAMappedChunkNoticesAWriteThatKeepsTheFilesTime(t *testing.T) {
	for _, cold := range []bool{false, true} {
		files, all := writeInputs(t, 100_000)
		c, err := NewSequence(disk.FS{Cold: cold}, files).Load(t.Context(), 0, int64(len(all)), 1, &meter.Meter{})
		if err != nil || c.Recheck(nil) != nil {
			t.Fatal(err, c.Recheck(nil))
		}
		time.Sleep(20 * time.Millisecond) // a file system's clock may be this coarse
		path, was := files[0].Path, time.Unix(0, files[0].ModTime)
		err = errors.Join(os.WriteFile(path, make([]byte, len(all)), 0o666), os.Chtimes(path, was, was))
		if err != nil {
			t.Fatal(err)
		}
		if err := c.Recheck(nil); (err == nil) != bytes.Equal(c.Bytes, all) {
			t.Errorf("cold %v: got %v", cold, err)
		}
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnInputThatIsCutShortIsNamed(t *testing.T) {
	for _, cold := range []bool{false, true} {
		files, all := writeInputs(t, 100_000)
		if err := os.Truncate(files[0].Path, 10); err != nil {
			t.Fatal(err)
		}
		_, err := NewSequence(disk.FS{Cold: cold}, files).Load(t.Context(), 0, int64(len(all)), 1, &meter.Meter{})
		if err == nil || !strings.Contains(err.Error(), files[0].Path) || !strings.Contains(err.Error(), "changed") {
			t.Errorf("cold %v: got %v", cold, err)
		}
	}
}

func TestLoadingAChunkKeepsADeepDeviceBusy(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads a large chunk")
	}
	const size = 2 * deepdisk.Depth * loadStep
	files, _ := writeInputs(t, 1)
	if err := os.Truncate(files[0].Path, size); err != nil {
		t.Fatal(err)
	}
	listing, err := ListInputs([]string{files[0].Path})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		device := deepdisk.New("read")
		fs := disk.FS{Cold: true, Disks: &disk.Disks{}, Fault: device.Serve, Buffers: &mem.Pool{}}
		fs.Buffers.SetLimit(size)
		sequence := NewSequence(fs, listing.Files)
		device.WantBusy(t, func() error {
			chunk, err := sequence.Load(t.Context(), 0, size, 1, &meter.Meter{})
			if err != nil {
				return err
			}
			return chunk.Close()
		})
		if err := fs.Buffers.Trim(); err != nil {
			t.Error(err)
		}
	})
}
