package describe

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Hardware describes the workers' hosts, with a line for each kind of host, in a fixed order.
func Hardware(workers []resultfile.Worker) []string {
	hosts := map[string]map[resultfile.Machine]bool{}
	// A worker whose output is in a store names no file system, which does not make its host another one.
	fileSystems := map[resultfile.Machine]string{}
	for _, w := range workers {
		fileSystems[w.Host.Machine()] = cmp.Or(fileSystems[w.Host.Machine()], w.Host.FileSystem)
	}
	for _, w := range workers {
		w.Host.FileSystem = cmp.Or(w.Host.FileSystem, fileSystems[w.Host.Machine()])
		if kind := host(w.Host); kind != "" {
			if hosts[kind] == nil {
				hosts[kind] = map[resultfile.Machine]bool{}
			}
			hosts[kind][w.Host.Machine()] = true
		}
	}
	var lines []string
	for kind, machines := range hosts {
		lines = append(lines, english.Plural(len(machines), "host", "")+": "+kind)
	}
	slices.Sort(lines)
	return lines
}

func host(h resultfile.Host) string {
	parts := []string{h.CPU}
	if h.Cores > 0 {
		parts = append(parts, english.Plural(h.Cores, "core", ""))
	}
	if h.Memory > 0 {
		// Rounded, as the kernel keeps a little more or less for itself at each boot.
		parts = append(parts, humanize.Bytes(uint64(h.Memory)))
	}
	if h.LinkSpeed > 0 {
		parts = append(parts, doc.Bits(h.LinkSpeed))
	}
	return doc.Join(", ", append(parts, h.FileSystem, doc.Join(" ", doc.Join("/", h.OS, h.Arch), h.Kernel))...)
}
