package sorter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

// syncsAtOnce keeps several disks busy with an output of many files.
const syncsAtOnce = 16

// StageRequest asks for a sorter's directories.
//
// One command serves all hosts, so its paths must be the same on all of them, while each agent's scratch has a name of
// its own. A link with a common name therefore leads to the scratch. Where agents share a directory, on one host or on
// a file server, the first of them makes the link, and the others follow it.
type StageRequest struct {
	// Links maps each link to this agent's scratch beside it.
	Links map[string]string
	// Dirs are made, once the links are there.
	Dirs []string
	// The files of Inputs appear in InputDir, under names that start with Prefix.
	Inputs           []string
	InputDir, Prefix string
	// IsGenerated allows hard links, which every program takes for plain files. They would alter a user's files.
	IsGenerated bool
}

// Stage returns the links that this agent has made, and so looks after.
func (a *Agent) Stage(ctx context.Context, r StageRequest) (own []string, err error) {
	a.remover.Dismiss()
	if a.remover, err = process.StartWatchdog(`rm -f -- "$@"`, slices.Collect(maps.Keys(r.Links))); err != nil {
		return nil, err
	}
	for link, target := range r.Links {
		if err := os.Symlink(target, link); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if leadsTo, _ := os.Readlink(link); leadsTo == target {
			own = append(own, link)
		}
	}
	for _, dir := range r.Dirs {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return nil, err
		}
	}
	if len(r.Inputs) == 0 {
		return own, nil
	}
	listing, err := input.List(a.files(ctx), r.Inputs)
	if err == nil {
		err = input.MakeAbsolute(listing.Files)
	}
	for i := 0; i < len(listing.Files) && err == nil; i++ {
		path, name := listing.Files[i].Path, filepath.Join(r.InputDir, fmt.Sprintf("%s-%06d", r.Prefix, i))
		if !r.IsGenerated || os.Link(path, name) != nil {
			err = os.Symlink(path, name)
		}
	}
	return own, err
}

func (a *Agent) files(ctx context.Context) disk.FS { return disk.FS{Disks: a.Disks}.Until(ctx) }

// StampRequest asks for the state of an input's files, and with Evict for their removal from the page cache.
type StampRequest struct {
	Input string
	Evict bool
}

// Stamp is the state of a file or an object. A program can set a file's ModTime back, but not its ChangeTime.
type Stamp struct {
	Path                      string
	Size, ModTime, ChangeTime int64
}

// Stamps returns the state of each file of the input.
func (a *Agent) Stamps(ctx context.Context, r StampRequest) ([]Stamp, error) {
	if r.Input == "" {
		return nil, nil
	}
	listing, err := input.List(a.files(ctx), []string{r.Input})
	if err != nil {
		return nil, err
	}
	stamps := make([]Stamp, len(listing.Files))
	for i, file := range listing.Files {
		var stat unix.Stat_t
		if !file.IsObject() {
			if err := unix.Stat(file.Path, &stat); err != nil {
				return nil, fmt.Errorf("cannot inspect %s: %w", file.Path, err)
			}
		}
		stamps[i] = Stamp{file.Path, file.Size, file.ModTime, stat.Ctim.Nano()}
	}
	if r.Evict {
		err = input.Evict(a.files(ctx), listing.Files)
	}
	return stamps, err
}

// Change says how an input differs from what it was, or is empty if it does not.
func Change(before, after []Stamp) string {
	now := map[string]Stamp{}
	for _, stamp := range after {
		now[stamp.Path] = stamp
	}
	for _, old := range before {
		switch stamp, exists := now[old.Path]; {
		case !exists:
			return old.Path + " is gone"
		case stamp != old:
			return old.Path + " was modified"
		}
		delete(now, old.Path)
	}
	if len(now) > 0 {
		return slices.Min(slices.Collect(maps.Keys(now))) + " is new"
	}
	return ""
}

// FinishRequest names the output directories that an agent looks after.
type FinishRequest struct {
	Outputs []string
	Sync    bool
}

// Finish returns the bytes of the output. It syncs file by file, since a sync of the whole file system would charge the
// sorter for other programs' writes, and for its own scratch files.
func (a *Agent) Finish(ctx context.Context, r FinishRequest) (int64, error) {
	outputs := slices.DeleteFunc(r.Outputs, scratch.IsMissing)
	if len(outputs) == 0 {
		return 0, nil
	}
	files := a.files(ctx)
	listing, err := input.List(files, outputs)
	if err == nil {
		err = checkInside(listing.Files, outputs)
	}
	if err != nil || !r.Sync {
		return input.TotalSize(listing.Files), err
	}
	err = parallel.Each(ctx, syncsAtOnce, len(listing.Files), func(_, i int) error {
		file, err := files.Open(listing.Files[i].Path)
		if err != nil {
			return err
		}
		// Each piece has the stall timeout to itself, which a sync of a whole large file could exceed on a good disk.
		const piece = 64 << 20
		for offset := int64(0); offset < listing.Files[i].Size && err == nil; offset += piece {
			err = errors.Join(ctx.Err(), file.WriteBack(offset, piece, true))
		}
		return errors.Join(err, file.Sync(), file.Close())
	})
	dirs := map[string]bool{}
	for _, file := range listing.Files {
		dirs[filepath.Dir(file.Path)] = true
	}
	for dir := range dirs {
		err = errors.Join(err, files.SyncDir(dir))
	}
	return input.TotalSize(listing.Files), err
}

// checkInside refuses a file that only seems to be in the directories. It may never have been written to their disks.
func checkInside(files []input.File, dirs []string) error {
	var roots []string
	for _, dir := range dirs {
		root, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return err
		}
		roots = append(roots, root+"/")
	}
	for _, file := range files {
		target, err := filepath.EvalSymlinks(file.Path)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(target, root) }) {
			return fmt.Errorf("%s is a link that leads out of the output", file.Path)
		}
	}
	return nil
}
