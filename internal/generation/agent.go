package generation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/generation/parts"
	"github.com/dsort/dsort/internal/launch/call"
)

// step answers with the checksum of the records that it has written.
type step = call.Method[share, gensort.Checksum]

const (
	check      step = "check for parts"
	mark       step = "mark for parts"
	clearParts step = "clear parts"
	write      step = "write parts"
	publish    step = "publish parts"
	unmark     step = "unmark parts"
)

// Agent is a host's side of OnCluster.
type Agent struct {
	Disks *disk.Disks
	// Progress takes the bytes that the agent has written.
	Progress *atomic.Int64

	claims []*objects.Claim
}

// Handlers returns the agent's calls. Close must follow them.
func (a *Agent) Handlers() []call.Handler {
	enter := func(ctx context.Context, s share) (*output.Dirs, error) {
		d := &output.Dirs{
			FS: disk.FS{Disks: a.Disks}.Until(ctx), Naming: parts.Naming, Sync: true, Paths: s.Dirs.Paths,
			Job: s.Job, Writer: s.Writer,
		}
		if s.Writer > 0 { // the first host looks after a store
			return d, nil
		}
		return d, a.holdPrefixes(d)
	}
	inDirs := func(step step, do func(share, *output.Dirs) error) call.Handler {
		return step.Handler(func(ctx context.Context, s share) (gensort.Checksum, error) {
			d, err := enter(ctx, s)
			if err == nil {
				err = do(s, d)
			}
			return gensort.Checksum{}, err
		})
	}
	return []call.Handler{
		inDirs(check, share.check),
		inDirs(mark, func(_ share, d *output.Dirs) error { return errors.Join(abortUploads(d), d.Begin(nil)) }),
		inDirs(clearParts, func(_ share, d *output.Dirs) error {
			earlier, err := d.Existing()
			if err != nil {
				return err
			}
			return d.Remove(earlier)
		}),
		write.Handler(func(ctx context.Context, s share) (gensort.Checksum, error) {
			if _, err := enter(ctx, s); err != nil {
				return gensort.Checksum{}, err
			}
			return parts.Write(ctx, s.request(), a.Disks, a.Progress)
		}),
		inDirs(publish, share.publish),
		inDirs(unmark, func(_ share, d *output.Dirs) error {
			_, err := d.Finish(output.Finishing{Step: output.Unmark})
			return err
		}),
	}
}

func (s share) finalPath(part placedPart) string {
	return location.Join(s.Dirs.Paths[part.Dir], part.Path)
}

// draftPath returns where a part is written. An object appears only when it is whole, and so needs no other name.
func (s share) draftPath(part placedPart) string {
	if s.inStore() {
		return s.finalPath(part)
	}
	return location.Join(s.Dirs.Scratch[part.Dir], part.Path)
}

func (s share) request() parts.Request {
	r := parts.Request{Kind: s.Kind, RecordSize: s.RecordSize, Budget: s.Budget, Cold: true, Mode: 0o666}
	for _, part := range s.Parts {
		part.Path = s.draftPath(part)
		r.Parts = append(r.Parts, part.Part)
	}
	return r
}

func (s share) check(d *output.Dirs) error {
	for _, dir := range d.Paths {
		if err := s.checkReplace(d.FS, dir); err != nil {
			return err
		}
	}
	if s.inStore() {
		return d.Probe(false)
	}
	earlier, err := d.Existing()
	if err != nil {
		return err
	}
	var bytes int64
	for _, part := range s.Parts {
		bytes += part.Records * s.RecordSize
	}
	return disk.CheckSpace(d.Need(bytes, earlier, nil))
}

// checkReplace refuses a directory that holds anything but generated parts, unless the user insists.
func (s share) checkReplace(files disk.FS, dir string) error {
	if s.Force {
		return nil
	}
	names, err := namesIn(files, dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := location.Join(dir, name)
		switch {
		case strings.HasPrefix(name, ".") || name == "lost+found":
		case !parts.Naming.Has(name):
			return fmt.Errorf("%s would count as part of the input; "+
				"name an empty directory, or give --force to write beside it", path)
		default:
			if err := s.checkGenerated(files, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s share) checkGenerated(files disk.FS, path string) error {
	likely := gensort.GenerateOptions{Kind: s.Kind, Begin: s.Begin, RecordSize: int(s.RecordSize)}
	if i := slices.IndexFunc(s.Parts, func(p placedPart) bool { return s.finalPath(p) == path }); i >= 0 {
		likely.Begin = s.Parts[i].First
	}
	return input.ReadExisting(files, path, func(content *io.SectionReader) error {
		if content.Size() == 0 {
			return nil
		}
		isGenerated, err := gensort.IsGenerated(content, likely)
		if err == nil && !isGenerated {
			return fmt.Errorf("%s is not data that gen made; give --force to replace it", path)
		}
		return err
	})
}

// namesIn returns the names in a directory, or the keys below a prefix.
func namesIn(files disk.FS, dir string) (names []string, err error) {
	if location.IsObject(dir) {
		prefix := location.ObjectAt(dir).AsDirectory()
		err = files.Store().Each(prefix, func(info objects.Info) error {
			if info.Key != prefix.Key {
				names = append(names, strings.TrimPrefix(info.Key, prefix.Key))
			}
			return nil
		})
		return names, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (s share) publish(d *output.Dirs) error {
	if s.inStore() {
		return abortUploads(d) // those of an agent that was lost
	}
	for _, part := range s.Parts {
		path := s.finalPath(part)
		err := d.FS.Do("rename", path, func() error { return disk.RenameNew(s.draftPath(part), path) })
		if errors.Is(err, fs.ErrNotExist) { // an agent that was lost may have renamed the part
			_, err = os.Stat(path)
		}
		if err != nil {
			return err
		}
	}
	return d.SyncNames()
}
