package readahead

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/measure/meter"
)

func readAheadOf(t *testing.T, fs disk.FS, sizes ...int64) (r *Reader, contents [][]byte) {
	r = New(t.Context(), fs, nil, new(meter.Meter), 0)
	dir, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	for i, size := range sizes {
		path, content := filepath.Join(dir, fmt.Sprint(i)), make([]byte, size)
		_, err := random.Read(content)
		if err := errors.Join(err, os.WriteFile(path, content, 0o600)); err != nil {
			t.Fatal(err)
		}
		r.files, contents = append(r.files, input.File{Path: path, Size: size}), append(contents, content)
	}
	return r, contents
}

func TestReadAheadServesAnyReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, cold := range []bool{false, true} {
		r, contents := readAheadOf(t, disk.FS{Cold: cold}, 900_000, 0, 1, minPiece, 5000, 0, 1_500_000)
		r.Cover(Position{0, 300_000}, Position{6, 700_000})
		for file, content := range contents {
			// Reads mostly go on, but also go back, and skip more than all that is in hand.
			for at := 0; at < len(content); {
				p := make([]byte, min(1+random.IntN(100_000), len(content)-at))
				if err := r.ReadAt(p, Position{file, int64(at)}); err != nil || !bytes.HasPrefix(content[at:], p) {
					t.Fatalf("%d bytes at %d of file %d are wrong; %v", len(p), at, file, err)
				}
				at = max(at+len(p)+[]int{0, 0, 0, 0, 0, -150_000, -10, 600_000}[random.IntN(8)], 0)
			}
			if err := r.Leave(file); err != nil {
				t.Fatal(err)
			}
		}
		if len(r.open) > 0 || len(r.buffers) > piecesAhead {
			t.Errorf("%d files are open, and there are %d buffers", len(r.open), len(r.buffers))
		}
	}
}

// No read ends until all have begun.
func TestSmallFilesAreReadSideBySide(t *testing.T) {
	var begun sync.WaitGroup
	begun.Add(4)
	var disks disk.Disks
	r, _ := readAheadOf(t, disk.FS{Disks: &disks, Fault: func(op, _ string) error {
		if op == "read" {
			begun.Done()
			begun.Wait()
		}
		return nil
	}}, 10, 10, 10, 10)
	r.Cover(Position{}, Position{3, 10})
	for file := range r.files {
		if err := errors.Join(r.ReadAt(make([]byte, 10), Position{File: file}), r.Leave(file)); err != nil {
			t.Fatal(err)
		}
	}
	if read := disks.Use()[0].Read; read != 40 {
		t.Errorf("%d bytes were read", read)
	}
}
