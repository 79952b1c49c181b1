package main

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
	"github.com/dsort/dsort/internal/measure/analysis"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// liveHosts fit a terminal of 24 lines and 80 columns, with the phases, the titles and a line for the rest.
	liveHosts = 16
	liveLines = liveHosts + 3
	nameWidth = 14
)

// liveHost is a host at one moment.
type liveHost struct {
	analysis.HostUse
	left, resident int64
}

// hostsOf returns a snapshot's hosts, those with the most left to do first, and then the busiest.
func hostsOf(s job.Snapshot) (hosts []liveHost) {
	for _, use := range analysis.Uses(&resultfile.Trial{Settings: s.Settings, Workers: s.Workers}) {
		h := liveHost{HostUse: use}
		for _, worker := range use.Workers {
			h.left, h.resident = h.left+s.Left[worker], h.resident+s.Resident[worker]
		}
		hosts = append(hosts, h)
	}
	slices.SortStableFunc(hosts, func(a, b liveHost) int {
		return cmp.Or(cmp.Compare(b.left, a.left), cmp.Compare(b.Busiest(), a.Busiest()))
	})
	return hosts
}

// phasesLine shows where the job is. took and left are the current phase's.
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

func hostLines(hosts []liveHost) []string {
	row := func(name, disk, link, cpu, left string) string {
		name = runewidth.FillRight(doc.Shorten(doc.Printable(name), nameWidth), nameWidth)
		return fmt.Sprintf("%s %-18s %-18s %-18s %7s", name, disk, link, cpu, left)
	}
	lines := []string{row("Slowest first", "Disk         MB/s", "Link         MB/s", "CPU         cores", "Left")}
	for _, h := range hosts[:min(len(hosts), liveHosts)] {
		left := ""
		if h.left > 0 {
			left = humanize.Bytes(uint64(h.left))
		}
		lines = append(lines, row(h.Name, gauge(h.Disk, 1e6), gauge(h.Link, 1e6), gauge(h.CPU, 1), left))
	}
	if rest := len(hosts) - liveHosts; rest > 0 {
		lines = append(lines, fmt.Sprint("and ", english.Plural(rest, "more host", "")))
	}
	return lines
}

// gauge shows a share of a limit, and a rate in the given unit.
func gauge(use analysis.Use, unit float64) string {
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
