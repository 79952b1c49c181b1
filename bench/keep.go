package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
)

// settleKeptDirs replaces the patterns in Dirs by what they match, since the flags that sort a kept input again name
// the same paths for every host.
func (b *benchmark) settleKeptDirs() error {
	if !b.Keep || b.Store != "" {
		return nil
	}
	first := b.cluster.Agents[0]
	for _, a := range b.cluster.Agents {
		if !slices.Equal(a.GivenDirs, first.GivenDirs) {
			return fmt.Errorf("--keep needs the same directories on every host, and --dir matches %q on %s "+
				"but %q on %s", first.GivenDirs, first.Host.Name, a.GivenDirs, a.Host.Name)
		}
	}
	b.Dirs = first.GivenDirs
	return b.checkKeep()
}

// keep saves the inputs and the last output from the clean-up. Files move to a visible directory in each of Dirs,
// which no later job takes for scratch. Objects stay where they are. It returns the text for Result.Kept.
func (b *benchmark) keep(ctx context.Context) (string, error) {
	places := map[string]string{outputName: filepath.Join(b.name, outputName)}
	kept := slices.DeleteFunc(datasets(b.Sweep), func(d dataset) bool { return b.generated[d.id] == nil })
	for _, d := range kept {
		places[d.id.name()] = filepath.Join(b.name, b.keptName(d))
	}
	var err error
	everyone := b.group(len(b.cluster.Agents))
	outputs := inEach(b.Dirs, places[outputName])
	if b.Store != "" {
		outputs = []string{b.inStore(outputName)}
		_, err = ask(ctx, everyone, hostdata.ClaimStore, same(hostdata.StoreClaim{}))
	} else {
		_, err = ask(ctx, everyone, hostdata.Keep, func(w *cluster.Worker) hostdata.KeepRequest {
			return hostdata.KeepRequest{Claim: w.Data, Places: places}
		})
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep the data: %w", err)
	}
	if b.isShared() {
		outputs = outputs[:1]
	}
	var text strings.Builder
	if b.trials[len(b.trials)-1].Error == nil {
		fmt.Fprintln(&text, "The last output is in", shellescape.QuoteCommand(outputs))
	}
	for _, d := range kept {
		flags := slices.Concat(b.inputFlags(ctx, d, places[d.id.name()]), b.jobFlags(d))
		fmt.Fprintln(&text, "To sort the kept input again: dsort bench", shellescape.QuoteCommand(flags))
	}
	return text.String(), nil
}

// keptName returns a name that tells an input from the sweep's others.
func (b *benchmark) keptName(d dataset) string {
	name := "input"
	if len(datasets(b.Sweep)) > 1 {
		name = fmt.Sprintf("input-%s-%dB-on-%d", d.kind, d.bytes, d.workers)
	}
	if len(b.Sweep.RecordSize) > 1 {
		name += fmt.Sprintf("-of-%dB", d.recordSize)
	}
	return name
}

func inEach(dirs []string, name string) []string { return call.Claim{Scratch: dirs}.Join(name) }

// inputFlags returns the flags that name a kept input.
func (b *benchmark) inputFlags(ctx context.Context, d dataset, place string) []string {
	switch {
	case b.Store != "":
		return []string{"--input", b.inStore(d.id.name()), "--store", b.Store}
	case b.cluster.IsLocal():
		return cluster.Flags("--input", inEach(b.Dirs, place))
	}
	// If several hosts see the first worker's file, each of them would take the whole input for its own.
	_, err := ask(ctx, b.groups[d.workers], call.Stat, same(filepath.Join(b.Dirs[0], place, hostdata.PartName(0))))
	if err == nil && min(d.workers, len(b.cluster.Machines)) > 1 {
		// These paths are absolute. A relative --input would start from the launcher's directory.
		return cluster.Flags("--input", inEach(b.cluster.Agents[0].Data.Paths, place))
	}
	return append(cluster.Flags("--input", inEach(b.Dirs, place)), "--local-input")
}

// jobFlags returns the flags that sort a dataset in the same way and place.
func (b *benchmark) jobFlags(d dataset) []string {
	flags := []string{"--workers", fmt.Sprint(d.workers)}
	if d.recordSize != gensort.RecordSize {
		flags = append(flags, "--record-size", fmt.Sprint(d.recordSize))
	}
	if layout := b.layoutOf(d); layout.Key != "" {
		flags = append(flags, "--key", layout.Key)
	} else if layout.KeySize != record.Gensort.KeySize || layout.KeyOffset != 0 {
		flags = append(flags, "--key-size", fmt.Sprint(layout.KeySize), "--key-offset", fmt.Sprint(layout.KeyOffset))
	}
	if !slices.Equal(b.Dirs, []string{"."}) {
		flags = append(flags, cluster.Flags("--dir", b.Dirs)...)
	}
	flags = append(flags, cluster.Flags("--remote-binary", b.RemoteBinaries)...)
	if b.Kube != nil {
		flags = append(flags, b.Kube.flags()...)
	} else if b.Slurm {
		flags = append(flags, "--slurm")
	} else if len(b.Hosts) > 0 {
		var names []string
		for _, host := range b.cluster.Machines[:min(d.workers, len(b.cluster.Machines))] {
			names = append(names, host.Name)
		}
		flags = append(flags, "--hosts", strings.Join(names, ","))
	}
	return flags
}
