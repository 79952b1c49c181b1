package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch"
)

// settleKeptDirs replaces the patterns in Dirs by what they match, since the flags that sort a kept input again name
// the same paths for every host.
func (r *run) settleKeptDirs() error {
	if !r.Keep || r.Store != "" {
		return nil
	}
	first := r.cluster.Agents[0]
	for _, a := range r.cluster.Agents {
		if !slices.Equal(a.GivenDirs, first.GivenDirs) {
			return fmt.Errorf("--keep needs the same directories on every host, and --dir matches %q on %s "+
				"but %q on %s", first.GivenDirs, first.Host.Name, a.GivenDirs, a.Host.Name)
		}
	}
	r.Dirs = first.GivenDirs
	return r.checkKeep()
}

// keep moves the inputs and the last output to a visible directory in each of Dirs, which no later run takes for
// scratch. It returns the text for Result.Kept.
func (r *run) keep(ctx context.Context) (string, error) {
	if r.Store != "" {
		return r.keepInStore(ctx)
	}
	name := r.name
	places := map[string]string{outputName: filepath.Join(name, outputName)}
	all := datasets(r.Sweep)
	for _, d := range all {
		place := "input"
		if len(all) > 1 {
			place = fmt.Sprintf("input-%s-%dB-on-%d", d.kind, d.bytes, d.workers)
		}
		if len(r.Sweep.RecordSize) > 1 {
			place += fmt.Sprintf("-of-%dB", d.recordSize)
		}
		if _, generated := r.checksums[d.id]; generated {
			places[d.id.name()] = filepath.Join(name, place)
		}
	}
	_, err := ask(ctx, r.group(len(r.cluster.Agents)), keepMethod, func(w *launch.Worker) keepRequest {
		return keepRequest{w.Data, places}
	})
	if err != nil {
		return "", fmt.Errorf("cannot keep the data: %w", err)
	}
	var text strings.Builder
	if r.trials[len(r.trials)-1].Error == nil {
		dirs := inEach(r.Dirs, places[outputName])
		if r.isShared() {
			dirs = dirs[:1]
		}
		fmt.Fprintln(&text, "The last output is in", shellescape.QuoteCommand(dirs))
	}
	for _, d := range all {
		if place, kept := places[d.id.name()]; kept {
			flags := r.reuseFlags(d, place, r.cluster.IsLocal() || r.isOnSharedStorage(ctx, d, place))
			fmt.Fprintln(&text, "To sort the kept input again: dsort bench", shellescape.QuoteCommand(flags))
		}
	}
	return text.String(), nil
}

// keepInStore leaves the objects where they are.
func (r *run) keepInStore(ctx context.Context) (string, error) {
	if _, err := ask(ctx, r.group(len(r.cluster.Agents)), claimStoreMethod, same(storeClaim{})); err != nil {
		return "", fmt.Errorf("cannot keep the data: %w", err)
	}
	var text strings.Builder
	if r.trials[len(r.trials)-1].Error == nil {
		fmt.Fprintln(&text, "The last output is in", shellescape.Quote(r.inStore(outputName)))
	}
	for _, d := range datasets(r.Sweep) {
		if _, generated := r.checksums[d.id]; generated {
			flags := append([]string{"--input", r.inStore(d.id.name()), "--store", r.Store}, r.jobFlags(d)...)
			fmt.Fprintln(&text, "To sort the kept input again: dsort bench", shellescape.QuoteCommand(flags))
		}
	}
	return text.String(), nil
}

func inEach(dirs []string, name string) []string { return launch.Claim{Scratch: dirs}.Join(name) }

// isOnSharedStorage reports whether several hosts all see the first worker's files, in which case
// each would take the whole input for its own.
func (r *run) isOnSharedStorage(ctx context.Context, d dataset, place string) bool {
	_, err := ask(ctx, r.groups[d.workers], launch.StatMethod, same(filepath.Join(r.Dirs[0], place, partName(0))))
	return err == nil && min(d.workers, len(r.cluster.Machines)) > 1
}

func (r *run) reuseFlags(d dataset, place string, shared bool) []string {
	dirs := r.Dirs
	if shared && !r.cluster.IsLocal() {
		dirs = r.cluster.Agents[0].Data.Paths // a relative --input would start from the launcher's directory
	}
	flags := launch.Flags("--input", inEach(dirs, place))
	if !shared {
		flags = append(flags, "--local-input")
	}
	return append(flags, r.jobFlags(d)...)
}

// jobFlags returns those that sort a dataset in the same way and place.
func (r *run) jobFlags(d dataset) []string {
	flags := []string{"--workers", fmt.Sprint(d.workers)}
	if d.recordSize != gensort.RecordSize {
		flags = append(flags, "--record-size", fmt.Sprint(d.recordSize))
	}
	if layout := r.layoutOf(d); layout.Key != "" {
		flags = append(flags, "--key", layout.Key)
	} else if layout.KeySize != record.Gensort.KeySize || layout.KeyOffset != 0 {
		flags = append(flags, "--key-size", fmt.Sprint(layout.KeySize), "--key-offset", fmt.Sprint(layout.KeyOffset))
	}
	if !slices.Equal(r.Dirs, []string{"."}) {
		flags = append(flags, launch.Flags("--dir", r.Dirs)...)
	}
	flags = append(flags, launch.Flags("--remote-binary", r.RemoteBinaries)...)
	if r.Kube != nil {
		flags = append(flags, r.Kube.flags()...)
	} else if r.Slurm {
		flags = append(flags, "--slurm")
	} else if len(r.Hosts) > 0 {
		var names []string
		for _, host := range r.cluster.Machines[:min(d.workers, len(r.cluster.Machines))] {
			names = append(names, host.Name)
		}
		flags = append(flags, "--hosts", strings.Join(names, ","))
	}
	return flags
}

type keepRequest struct {
	launch.Claim
	// Places maps a directory in the scratch to one beside the scratch.
	Places map[string]string
}

// keepFiles moves files out of the scratch, to directories that all the agents of a host fill together.
func keepFiles(_ context.Context, k keepRequest) (launch.None, error) {
	for i, scratch := range k.Scratch {
		for from, to := range k.Places {
			if err := moveFiles(filepath.Join(scratch, from), filepath.Join(k.Paths[i], to)); err != nil {
				return launch.None{}, err
			}
		}
	}
	return launch.None{}, nil
}

// moveFiles moves the regular files of a directory, if there is one.
func moveFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = errors.Join(err, os.MkdirAll(to, 0o777))
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() {
			err = os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}
