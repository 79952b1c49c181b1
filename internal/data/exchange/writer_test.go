package exchange

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/runstore"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
)

func TestAWriterKeepsInMemoryTheRunsThatFit(t *testing.T) {
	for name, c := range map[string]struct {
		allowed, expected, size int64
		inMemory                bool
	}{
		"as expected":          {8e6, 3e6, 3e6, true},
		"smaller":              {8e6, 3e6, 10, true},
		"larger than expected": {8e6, 3e6, 7e6, false},
		"not expected":         {8e6, 0, 10, false},
		"not allowed":          {2e6, 3e6, 3e6, false},
	} {
		t.Run(name, func(t *testing.T) {
			budget := mem.Budget{Memory: 1e9, Threads: 1}
			fs := disk.FS{Disks: &disk.Disks{}}
			dir := t.TempDir()
			fs.Disks.Name(dir)
			store := runstore.NewStore(fs, []string{dir}, runstore.FormatFor(1), budget)
			store.AllowInMemory(c.allowed)
			want, m := make([]byte, c.size), new(meter.Meter)
			_, _ = rand.NewChaCha8([32]byte{}).Read(want) // it never fails
			w, err := store.NewWriter(1, m, c.expected)
			if err != nil {
				t.Fatal(err)
			}
			_, err = w.Write(want)
			err = errors.Join(err, w.EndSlice(), w.Close())
			store.AddRun(1, w.Run())

			exchange := New(store, nil, 0)
			exchange.SetHolders(map[int]Holder{0: {Attempt: 1}})
			var got []byte
			readErr := exchange.Read(t.Context(), Request{Memory: 1e8, Meter: m}, func(runs []record.Run) (err error) {
				for err == nil && len(got) < len(want) {
					var block []byte
					block, err = runs[0].Next()
					got = append(got, block...)
				}
				return err
			})
			err = errors.Join(err, readErr, exchange.Close(), store.Close())
			if err != nil || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes came back, and are not those written; %v", len(got), err)
			}
			if written := fs.Disks.Use()[0].Written; (written == 0) != c.inMemory {
				t.Errorf("%d bytes went to the disk", written)
			}
		})
	}
}
