package hostdata

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/launch/call"
)

// PrepareRequest asks for the inputs of the next trial's worker.
type PrepareRequest struct {
	Inputs []string
	// Share is the part of the files that the worker gets. If that is not all, LinkDir gets links to that part.
	Share   call.Share
	LinkDir string
	Evict   bool
}

// prepareInput returns the next worker's inputs. It evicts them, although the worker does too, since the worker's
// start-up may be timed.
func prepareInput(_ context.Context, p PrepareRequest) ([]string, error) {
	// The worker needs the memory that generating and probing took.
	debug.FreeOSMemory()
	if p.Share.Of <= 1 && !p.Evict {
		return p.Inputs, nil
	}
	listing, err := input.ListInputs(slices.DeleteFunc(slices.Clone(p.Inputs), location.IsObject))
	if err != nil {
		return nil, err
	}
	files := listing.Files
	if p.Share.Of > 1 {
		files = shareOfFiles(files, p.Share)
		p.Inputs = []string{p.LinkDir}
		err = linkFiles(p.LinkDir, files)
	}
	if err == nil && p.Evict {
		err = input.Evict(disk.FS{}, files)
	}
	return p.Inputs, err
}

// shareOfFiles divides files, in order and as evenly as whole ones allow. A file goes to the share
// that holds its middle.
func shareOfFiles(files []input.File, share call.Share) (own []input.File) {
	total, before := float64(input.TotalSize(files)+1), 0.0
	for _, file := range files {
		if min(int((before+float64(file.Size)/2)/total*float64(share.Of)), share.Of-1) == share.Index {
			own = append(own, file)
		}
		before += float64(file.Size)
	}
	return own
}

// linkFiles gathers files in a directory, since a command line cannot hold very many.
func linkFiles(dir string, files []input.File) error {
	err := errors.Join(input.MakeAbsolute(files), os.RemoveAll(dir), os.Mkdir(dir, 0o777))
	for i := 0; i < len(files) && err == nil; i++ {
		err = os.Symlink(files[i].Path, filepath.Join(dir, PartName(i)))
	}
	return err
}
