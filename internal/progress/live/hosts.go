package live

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mattn/go-runewidth"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// liveHosts rows fit a terminal of 24 lines, beside the phases, the titles and a line that counts the other hosts.
	liveHosts = 16
	liveLines = liveHosts + 3
	nameWidth = 14
)

// HostState is a host at one moment.
type HostState struct {
	hardware.HostUse
	// Left is the bytes that the host has yet to do in this phase, and Resident the memory of its workers.
	Left, Resident int64
}

// HostsOf returns a snapshot's hosts, those with the most left to do first, and then the busiest.
func HostsOf(s job.Snapshot) (hosts []HostState) {
	for _, use := range hardware.Uses(&resultfile.Trial{Settings: s.Settings, Workers: s.Workers}) {
		h := HostState{HostUse: use}
		for _, worker := range use.Workers {
			h.Left += s.Left[worker]
			h.Resident += s.Resident[worker]
		}
		hosts = append(hosts, h)
	}
	slices.SortStableFunc(hosts, func(a, b HostState) int {
		return cmp.Or(cmp.Compare(b.Left, a.Left), cmp.Compare(b.Busiest(), a.Busiest()))
	})
	return hosts
}

// phasesLine shows which phase the job is in. took and left are the times of that phase.
func phasesLine(s job.Snapshot, took, left time.Duration, known bool) string {
	names := make([]string, len(s.Phases))
	for i, phase := range s.Phases {
		names[i] = string(phase)
	}
	names[s.Current] = "[" + names[s.Current] + "]"
	line := fmt.Sprintf("%s   %v so far", strings.Join(names, " > "), time.Duration(s.Seconds)*time.Second)
	if phase := s.Phases[s.Current]; known && (phase == resultfile.Sort || phase == resultfile.Map) {
		line += fmt.Sprintf(", %v left at this pace", (took + 2*left).Round(time.Second))
	}
	return line
}

func hostLines(hosts []HostState) []string {
	row := func(name, disk, link, cpu, left string) string {
		name = runewidth.FillRight(doc.Shorten(doc.Printable(name), nameWidth), nameWidth)
		return fmt.Sprintf("%s %-18s %-18s %-18s %7s", name, disk, link, cpu, left)
	}
	lines := []string{row("Slowest first", "Disk         MB/s", "Link         MB/s", "CPU         cores", "Left")}
	for _, h := range hosts[:min(len(hosts), liveHosts)] {
		left := ""
		if h.Left > 0 {
			left = humanize.Bytes(uint64(h.Left))
		}
		lines = append(lines, row(h.Name, gauge(h.Disk, 1e6), gauge(h.Link, 1e6), gauge(h.CPU, 1), left))
	}
	if rest := len(hosts) - liveHosts; rest > 0 {
		lines = append(lines, fmt.Sprint("and ", english.Plural(rest, "more host", "")))
	}
	return lines
}

// gauge shows a share of a limit, and a rate in the given unit.
func gauge(use hardware.Use, unit float64) string {
	const cells = 5
	share := ""
	if use.HasLimit {
		full := int(math.Round(cells * use.Share))
		share = fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", cells-full),
			doc.Percent(use.Share))
	}
	rate := doc.Number(use.Rate / unit)
	if use.Rate < unit {
		rate = fmt.Sprintf("%.2f", use.Rate/unit)
	}
	return fmt.Sprintf("%-10s %6s", share, rate)
}
