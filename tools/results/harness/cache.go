package harness

import (
	"context"
	"errors"
	"runtime"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// cacheState is how the page cache holds an input when a measurement starts.
type cacheState int

const (
	Warm       cacheState = iota // on huge pages where the file system has them, as gen leaves a file
	smallPages                   // as cat leaves it
	Cold                         // not at all
)

// setCache always evicts first, because pages keep the size that they were first read with.
func (l *Lab) setCache(name string, state cacheState) error {
	files := "find " + name + " -type f | xargs "
	if err := l.Do(files + "-I{} dd if={} iflag=nocache count=0"); err != nil || state == Cold {
		return err
	}
	if state == smallPages {
		return l.Do(files + "cat >/dev/null")
	}
	listing, err := input.ListInputs([]string{l.Path(name)})
	if err != nil {
		return err
	}
	for _, f := range listing.Files {
		if err := loadOnHugePages(f.Path, int(f.Size)); err != nil {
			return err
		}
	}
	return nil
}

func loadOnHugePages(path string, size int) error {
	f, err := disk.FS{}.Open(path)
	if err != nil {
		return err
	}
	mapped, err := f.Map(0, size)
	if err == nil {
		mem.PreferHugePages(mapped)
		disk.Populate(mapped)
	}
	return errors.Join(err, mem.Free(mapped), f.Close())
}

// prime touches free memory and frees it again. A virtual machine may hand idle pages back to its
// host within seconds, and whoever uses them next would run several times slower.
func (l *Lab) prime(size int64) error {
	memory, err := touch(l.Ctx, size)
	return errors.Join(err, mem.Free(memory))
}

// touch returns memory that must be freed even after an error.
func touch(ctx context.Context, size int64) ([]byte, error) {
	const piece, page = 16 << 20, 4096
	pieces := int(size/piece) + 1
	memory, err := mem.Alloc(pieces * piece)
	if err != nil {
		return nil, err
	}
	return memory, parallel.Each(ctx, runtime.GOMAXPROCS(0), pieces, func(_, i int) error {
		for at := i * piece; at < (i+1)*piece; at += page {
			memory[at] = 1
		}
		return nil
	})
}
