package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/storage"
)

// The directories in an agent's scratch, beside those of its generated inputs.
const (
	// OutputName is also what Keep calls the output.
	OutputName = "output"
	runsName   = "runs"
	probeName  = "probe"
	linksName  = "links"
)

func (id InputID) name() string { return fmt.Sprint("input-", int(id)) }

// workspace is an agent's hold on its directories. All that it or its worker writes is in scratch
// that is locked, so that a later job removes it if the agent is killed.
type workspace struct {
	Open
	files []storage.Input // of the host's own input
	// missing are the directories that did not exist. Whichever agent leaves last removes them.
	missing   []string
	data, tmp *storage.Claim
}

// inspect makes the checks that need no writing.
func inspect(open Open) (*workspace, error) {
	w := &workspace{Open: open}
	if len(w.Tmp) == 0 && w.SystemTmp {
		w.Tmp = []Path{Path(os.TempDir())}
	}
	if w.Network != "" {
		if _, err := protocol.AddressOn(w.Network); err != nil {
			return nil, err
		}
	}
	if !w.Shared {
		listing, err := storage.ListInputs(Paths[string](w.Inputs))
		if err := cmp.Or(err, storage.CheckRecordFiles(listing.Files, w.Layout), storage.MakeAbsolute(listing.Files)); err != nil {
			return nil, err
		}
		w.files = listing.Files
	} else if err := w.check(Check{Visible: w.Inputs}); err != nil {
		return nil, fmt.Errorf("%w; --input must be at the same path on every host, or each host's own with --local-input", err)
	}
	for _, dir := range Paths[string](slices.Concat(w.Dirs, w.Tmp)) {
		path, err := storage.Resolve(dir)
		if err != nil {
			return nil, err
		}
		if storage.CheckApart(dir, Paths[string](w.Inputs), nil) != nil {
			return nil, fmt.Errorf("directory %s is, or lies inside, an input; name another with --dir or --tmp", dir)
		}
		for ; isMissing(path); path = filepath.Dir(path) {
			w.missing = append(w.missing, path)
		}
	}
	return w, nil
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *workspace) claim() (_ Answer, err error) {
	if w.tmp, err = storage.ClaimShared(Paths[string](w.Tmp)); err != nil {
		return Answer{}, fmt.Errorf("%w; name another --tmp", err)
	}
	if w.data, err = storage.ClaimShared(Paths[string](w.Dirs)); err != nil {
		return Answer{}, fmt.Errorf("%w; name another --dir", err)
	}
	inputs := Paths[string](w.Inputs)
	if len(inputs) == 0 {
		inputs = w.data.Paths
	}
	return Answer{
		Dirs: Paths[Path](w.data.Paths), Output: Path(within(w.data, OutputName)[0]), InMemory: slices.ContainsFunc(inputs, isInMemory),
	}, nil
}

func isInMemory(path string) bool {
	volume, err := storage.VolumeOf(path)
	return err == nil && volume.InMemory()
}

// runs returns the claim that holds the worker's runs.
func (w *workspace) runs() *storage.Claim {
	if len(w.tmp.Paths) > 0 {
		return w.tmp
	}
	return w.data
}

// within returns the paths of a name in each scratch of a claim.
func within(c *storage.Claim, name string) []string {
	paths := make([]string, len(c.Scratch))
	for i, scratch := range c.Scratch {
		paths[i] = filepath.Join(scratch, name)
	}
	return paths
}

func (w *workspace) check(c Check) error {
	for _, path := range c.Visible {
		if _, err := os.Stat(string(path)); err != nil {
			return err
		}
	}
	if c.DataBytes+c.RunBytes == 0 {
		return nil
	}
	return storage.CheckSpace(storage.Need{Dirs: w.data.Paths, Bytes: c.DataBytes}, storage.Need{Dirs: w.runs().Paths, Bytes: c.RunBytes})
}

// clear waits until the removals are on the disk, so that they take nothing from the next trial.
func (w *workspace) clear(inputs []InputID) (err error) {
	names := []string{OutputName, runsName, probeName, linksName}
	for _, id := range inputs {
		names = append(names, id.name())
	}
	for _, scratch := range slices.Concat(w.data.Scratch, w.tmp.Scratch) {
		for _, name := range names {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(scratch, name)))
		}
		err = cmp.Or(err, storage.FS{}.SyncDir(scratch))
	}
	return err
}

// keep moves files out of the scratch, to directories that all the agents of a host fill together.
func (w *workspace) keep(k Keep) error {
	for i, scratch := range w.data.Scratch {
		kept := filepath.Join(w.data.Paths[i], k.Name)
		if err := moveFiles(filepath.Join(scratch, OutputName), filepath.Join(kept, OutputName)); err != nil {
			return err
		}
		for _, id := range slices.Sorted(maps.Keys(k.Inputs)) {
			if err := moveFiles(filepath.Join(scratch, id.name()), filepath.Join(kept, k.Inputs[id])); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveFiles moves the regular files of a directory, if there is one.
func moveFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = cmp.Or(err, os.MkdirAll(to, 0o777))
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			err = os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}

func (w *workspace) remove() (err error) {
	for _, claim := range []*storage.Claim{w.data, w.tmp} {
		if claim != nil {
			err = cmp.Or(err, claim.Release(false))
		}
	}
	slices.SortFunc(w.missing, func(a, b string) int { return len(b) - len(a) })
	for _, dir := range w.missing {
		_ = os.Remove(dir) // refused while it holds anything
	}
	return err
}
