package describe

import (
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Hardware describes the workers' hosts, with a line for each kind of host, in a fixed order.
func Hardware(workers []resultfile.Worker) []string {
	hosts := map[string]map[resultfile.Machine]bool{}
	for _, w := range workers {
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
