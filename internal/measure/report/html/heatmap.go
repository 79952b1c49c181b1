package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// Past maxHeatRows hosts, only the busiest get a row, and all get a tile.
	maxHeatRows = 32
	busiestRows = 8
	// Past maxHeatDisks, a host's disks share one column.
	maxHeatDisks = 12
	maxTiles     = 4096
)

// heatColumn is one resource of every host.
type heatColumn struct {
	title string
	use   func(hardware.HostUse) hardware.Use
	rate  func(float64) string
}

func megabytes(rate float64) string { return cmp.Or(doc.MB(rate), "0") + " MB/s" }

var (
	diskColumn = heatColumn{"Busiest disk", func(h hardware.HostUse) hardware.Use { return h.Disk }, megabytes}
	linkColumn = heatColumn{"Link", func(h hardware.HostUse) hardware.Use { return h.Link }, megabytes}
	cpuColumn  = heatColumn{
		"CPU", func(h hardware.HostUse) hardware.Use { return h.CPU },
		func(cores float64) string { return doc.Number(cores) + " cores" },
	}
)

// diskColumns returns a column for each path, unless there are too many.
func diskColumns(hosts []hardware.HostUse) (columns []heatColumn) {
	seen := map[string]bool{}
	for _, h := range hosts {
		for _, disk := range h.Disks {
			if seen[disk.Path] {
				continue
			}
			seen[disk.Path] = true
			columns = append(columns,
				heatColumn{"Disk " + doc.Shorten(disk.Path, 18), func(h hardware.HostUse) hardware.Use {
					if i := slices.IndexFunc(h.Disks, func(d hardware.DiskUse) bool {
						return d.Path == disk.Path
					}); i >= 0 {
						return h.Disks[i].Use
					}
					return hardware.Use{}
				}, megabytes})
			if len(columns) > maxHeatDisks {
				return []heatColumn{diskColumn}
			}
		}
	}
	return columns
}

// heatStyle goes from white to dark red. Its lightness falls all the way, so it reads without colour too.
func heatStyle(use hardware.Use) string {
	if !use.HasLimit {
		return ""
	}
	share := clamp(use.Share, 1)
	style := fmt.Sprintf("background:hsl(%.0f 80%% %.0f%%)", 48-42*share, 97-57*share*share)
	if share > 0.8 {
		style += ";color:#fff"
	}
	return style
}

func (c heatColumn) text(h hardware.HostUse) (share, rate string) {
	use := c.use(h)
	if use.HasLimit {
		share = doc.Percent(use.Share)
	}
	if use.HasLimit || use.Rate > 0 {
		rate = c.rate(use.Rate)
	}
	return share, rate
}

// heatMap shows how near its limit each resource of each host was.
func heatMap(t *resultfile.Trial) string {
	found := t.Judged()
	hosts := hardware.Uses(t)
	if found.Cause == "" || len(hosts) == 0 {
		return ""
	}
	note := "The share of the job's time that each part needed at its probed rate, and its mean rate."
	if hardware.TotalLimits(t.Workers).DiskRead == 0 {
		note = "Nothing was probed: a disk's share is the time that dsort waited for it, and a link's is of its " +
			"stated speed."
	}
	isNamed := func(h hardware.HostUse) bool { return slices.Contains(found.Workers, h.Workers[0]) }
	rows := hosts
	var tiles string
	if len(hosts) > maxHeatRows {
		rows = slices.Clone(hosts)
		slices.SortStableFunc(rows, func(a, b hardware.HostUse) int { return cmp.Compare(b.Busiest(), a.Busiest()) })
		rows = rows[:busiestRows]
		tiles = heatTiles(hosts[:min(len(hosts), maxTiles)])
		note += fmt.Sprintf(" The rows are the busiest %d of %d hosts. A tile is a host; point at it for its name.",
			busiestRows, len(hosts))
	}
	columns := append(diskColumns(rows), linkColumn, cpuColumn)
	var out strings.Builder
	out.WriteString("<figure class=\"heat\">\n<figcaption><b>Hosts against " +
		"resources</b></figcaption>\n<table>\n<tr><th></th>")
	for _, c := range columns {
		out.WriteString("<th>" + escape(c.title) + "</th>")
	}
	for _, h := range rows {
		class := "left"
		if isNamed(h) {
			class += " bad strong"
		}
		fmt.Fprintf(&out, "</tr>\n<tr><td class=%q>%s</td>", class, escape(doc.Shorten(h.Name, 30)))
		for _, c := range columns {
			share, rate := c.text(h)
			fmt.Fprintf(&out, "<td style=%q><b>%s</b> <small>%s</small></td>", heatStyle(c.use(h)), share, rate)
		}
	}
	return out.String() + "</tr>\n</table>\n" + tiles + element("p", "note", note) + "</figure>\n"
}

func heatTiles(hosts []hardware.HostUse) string {
	var out strings.Builder
	for _, c := range []heatColumn{diskColumn, linkColumn, cpuColumn} {
		out.WriteString("<div><b>" + c.title + "</b><div class=\"tiles\">")
		for _, h := range hosts {
			share, _ := c.text(h)
			fmt.Fprintf(&out, `<i style=%q title="%s %s"></i>`, heatStyle(c.use(h)), escape(doc.Shorten(h.Name, 30)),
				share)
		}
		out.WriteString("</div></div>\n")
	}
	return "<div class=\"all\">\n" + out.String() + "</div>\n"
}
