package validation

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/optionname"
)

const (
	listFiles call.Method[listRequest, hostListing] = "list files"
	// summariseFiles answers with one summary for each file.
	summariseFiles call.Method[summariseRequest, []fileSummary] = "summarise files"
)

// Handlers returns what an agent needs for OnCluster. The agent adds the bytes that it has checked to progress.
func Handlers(progress *atomic.Int64) []call.Handler {
	return []call.Handler{
		listFiles.Handler(listHere),
		summariseFiles.Handler(func(ctx context.Context, r summariseRequest) ([]fileSummary, error) {
			return summariseHere(ctx, r, progress)
		}),
	}
}

type listRequest struct {
	Paths   []string
	MayLack bool
}

type hostListing struct {
	Files   []sighting
	Skipped int
}

// sighting is a file as one host sees it.
type sighting struct {
	Path string
	Look appearance
	// Local names the file if it is on one of the host's own disks. It is empty for a file that may be anywhere.
	Local string
}

// appearance is the same on all hosts that see one file.
type appearance struct {
	// Name is the file's path below the directory that was given.
	Name          string
	Size, ModTime int64
	// Head is a checksum of the first bytes in that directory. It tells apart directories whose files were written at
	// the same moment.
	Head uint32
}

func listHere(ctx context.Context, r listRequest) (found hostListing, _ error) {
	files := disk.FS{}.Until(ctx)
	paths, err := r.expand()
	if err != nil {
		return found, err
	}
	seen := map[disk.FileID]string{}
	var named []string // the files that the user has named one by one
	for _, path := range paths {
		listing, err := input.List(files, []string{path})
		if err != nil {
			if r.MayLack && isEmptyPrefix(files, path) {
				continue
			}
			return found, err
		}
		if len(listing.Files) == 1 && listing.Files[0].Path == path && slices.Contains(r.Paths, path) {
			named = append(named, path)
		}
		head, err := headOf(files, listing.Files)
		if err != nil {
			return found, err
		}
		found.Skipped += listing.Skipped
		isLocal := map[disk.Device]bool{}
		for _, file := range listing.Files {
			id := disk.FileID{Device: file.Device, Inode: file.Inode()}
			if earlier, twice := seen[id]; twice {
				return found, fmt.Errorf("%s is also reached as %s, so its data would count twice; name it once",
					file.Path, earlier)
			}
			seen[id] = file.Path
			if _, known := isLocal[file.Device]; !known {
				isLocal[file.Device] = !file.IsObject() && scratch.IsOnLocalDisk(file.Path)
			}
			s := sighting{Path: file.Path, Look: appearance{nameBelow(path, file), file.Size, file.ModTime, head}}
			if isLocal[file.Device] {
				s.Local = fmt.Sprint(meter.KernelID(), id)
			}
			found.Files = append(found.Files, s)
		}
	}
	return found, checkNameOrder(named)
}

// checkNameOrder refuses files whose given order is not that of their names, since the user may mean either order.
func checkNameOrder(paths []string) error {
	for i := 1; i < len(paths); i++ {
		if filepath.Base(paths[i]) < filepath.Base(paths[i-1]) {
			return fmt.Errorf("%s is given before %s, but a cluster's files are read in the order of their names; "+
				"give them in that order, or give their directories or a quoted pattern", paths[i-1], paths[i])
		}
	}
	return nil
}

// expand returns the paths that the request's patterns stand for on this host.
func (r listRequest) expand() (paths []string, _ error) {
	for _, given := range r.Paths {
		matches, err := location.Expand(given)
		if err != nil && (!r.MayLack || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		paths = append(paths, matches...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		return r.MayLack && !location.IsObject(path) && scratch.IsMissing(path)
	}), nil
}

// isEmptyPrefix reports whether a store is known to have nothing at or under a path.
func isEmptyPrefix(files disk.FS, path string) bool {
	if !location.IsObject(path) {
		return false
	}
	isEmpty := true
	err := files.Store().Each(location.ObjectAt(path).AsDirectory(), func(objects.Info) error {
		isEmpty = false
		return fs.SkipAll
	})
	return isEmpty && err == nil
}

// nameBelow returns the name by which a file that was found under a path is ordered.
func nameBelow(path string, file input.File) string {
	if file.IsObject() {
		path = location.ObjectAt(path).String()
	}
	if name, isBelow := strings.CutPrefix(file.Path, strings.TrimSuffix(path, "/")+"/"); isBelow {
		return name
	}
	return filepath.Base(file.Path)
}

// headOf returns appearance.Head for a directory's files. An object needs none, since its ModTime stands for its ETag.
func headOf(files disk.FS, listed []input.File) (uint32, error) {
	first := slices.IndexFunc(listed, func(f input.File) bool { return f.Size > 0 })
	if first < 0 || listed[first].IsObject() {
		return 0, nil
	}
	head := make([]byte, min(listed[first].Size, input.HeadSize))
	err := listed[first].Use(files, input.Access{Random: true}, func(r input.Reader) error { return r.ReadAt(head, 0) })
	return crc32.ChecksumIEEE(head), err
}

type summariseRequest struct {
	Paths   []string
	Format  gensort.Format
	Raw     bool
	Threads int
}

// fileSummary has no methods, since gob would use Summary's MarshalBinary, which holds only 100-byte records.
type fileSummary gensort.Summary

func summariseHere(ctx context.Context, r summariseRequest, progress *atomic.Int64) ([]fileSummary, error) {
	byPath := map[string]fileSummary{}
	_, err := gensort.ValidateFiles(ctx, r.Paths, gensort.ValidateOptions{
		Format: r.Format, Raw: r.Raw, Threads: r.Threads, Cold: true,
		Progress: func(bytes int64) { progress.Add(bytes) },
		EachFile: func(path string, s gensort.Summary) { byPath[path] = fileSummary(s) },
	})
	if err != nil {
		return nil, errors.New(optionname.AsFlags(err))
	}
	summaries := make([]fileSummary, len(r.Paths))
	for i, path := range r.Paths {
		summaries[i] = byPath[path]
	}
	return summaries, nil
}
