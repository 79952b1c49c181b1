package page

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/report/html"
	"github.com/dsort/dsort/tools/results/harness"
)

// chart draws one figure of each run of a section.
type chart struct {
	title, unit string
	figure      func(s harness.Series, seconds float64) float64
}

var charts = map[string]chart{
	"memory": {"Speed in memory", " MB/s", megabytesPerSecond},
	"bound":  {"Time against the bound", " x", timesBound},
	"spark":  {"Time beside Spark", " s", func(_ harness.Series, seconds float64) float64 { return seconds }},
}

func megabytesPerSecond(s harness.Series, seconds float64) float64 {
	return float64(s.Bytes) / 1e6 / seconds
}

func timesBound(s harness.Series, seconds float64) float64 { return seconds / s.Bound }

// part returns the Markdown of a part, and adds its chart to the files.
func (p *Page) part(name string, files map[string]string) (string, error) {
	if name == settingsPart {
		return p.settings(), nil
	}
	r, found := p.Records[name]
	if !found {
		return "Not measured.", nil
	}
	var out strings.Builder
	if c, found := charts[name]; found {
		path := dataDir + name + ".svg"
		svg, err := c.draw(r.Series)
		if err != nil {
			return "", err
		}
		files[path] = svg + "\n"
		fmt.Fprintf(&out, "![%s](%s)\n\n", c.title, path)
	}
	table := seriesTable(r.Series)
	if len(r.Series) == 0 {
		table = figureTable(r.Figures)
	}
	if err := (doc.Doc{table}).WriteMarkdown(&out); err != nil {
		return "", err
	}
	commands := "```sh\n" + strings.Join(oneOfEachKind(r.Commands), "\n") + "\n```"
	return doc.Join("\n\n", strings.TrimSpace(out.String()), "<details><summary>Commands</summary>", commands,
		strings.Join(r.Versions, "; "), "</details>"), nil
}

func (c chart) draw(all []harness.Series) (string, error) {
	var bars []html.Bar
	for _, s := range all {
		shortest := c.figure(s, slices.Min(s.Seconds))
		longest := c.figure(s, slices.Max(s.Seconds))
		bars = append(bars, html.Bar{
			Name: s.Name, Median: c.figure(s, s.Seconds.Median()),
			Least: min(shortest, longest), Most: max(shortest, longest),
		})
	}
	return html.BarChart(bars, c.unit)
}

func seriesTable(all []harness.Series) doc.Table {
	table := harness.NewTable("",
		"Runs", "Median, s", "Range, s", "MB/s", "Time ratio", "x the bound", "CPU, s", "RSS, MB")
	medians := map[string]float64{}
	for _, s := range all {
		medians[s.Name] = s.Seconds.Median()
	}
	for _, s := range all {
		median := medians[s.Name]
		peak := ""
		if s.PeakMB.Most() > 0 {
			peak = doc.Number(s.PeakMB.Most())
		}
		// A ratio to a base or a bound that the series lacks is infinite, which leaves its cell empty.
		table.Add("", s.Name, strconv.Itoa(len(s.Seconds)), doc.Number(median),
			strings.ReplaceAll(s.Seconds.Span(), " ", ""), doc.Number(megabytesPerSecond(s, median)),
			doc.Number(median/medians[s.Base]), doc.Number(timesBound(s, median)),
			doc.Number(s.CPUSeconds.Median()), peak)
	}
	return table
}

func figureTable(all []harness.Figure) doc.Table {
	table := harness.NewTable("", "Measured")
	for _, f := range all {
		value := doc.Number(f.Value)
		if f.Value == math.Trunc(f.Value) {
			value = humanize.Commaf(f.Value)
		}
		table.Add("", f.What, value+f.Unit)
	}
	return table
}

// settings names each date, commit and machine once, with the sections that it holds for.
func (p *Page) settings() (text string) {
	var settings []harness.Setting
	names := map[harness.Setting][]string{}
	for _, name := range p.parts {
		r, found := p.Records[name]
		if !found {
			continue
		}
		if names[r.Setting] == nil {
			settings = append(settings, r.Setting)
		}
		names[r.Setting] = append(names[r.Setting], name)
	}
	machine := ""
	for _, s := range settings {
		if s.Machine != machine {
			machine = s.Machine
			text += "\nOn " + machine + ":\n\n"
		}
		text += fmt.Sprintf("- %s, commit %s: %s.\n", s.Date, s.Commit, strings.Join(names[s], ", "))
	}
	return text
}

var (
	commandName  = regexp.MustCompile(`(?m)^# .*\n`)
	dsortCommand = regexp.MustCompile(`(?m)(^|&& )dsort\S* \w+`)
)

// oneOfEachKind leaves out the names of the commands, and those that repeat an earlier one but for dsort's arguments.
// Another sorter's command is always shown.
func oneOfEachKind(commands []string) (shown []string) {
	seen := map[string]bool{}
	for _, command := range commands {
		command = strings.TrimSpace(commandName.ReplaceAllString(command, ""))
		kind := strings.Join(dsortCommand.FindAllString(command, -1), " ")
		if kind == "" || strings.Contains(command, "--sorter") {
			kind = command
		}
		if !seen[kind] {
			shown = append(shown, command)
		}
		seen[kind] = true
	}
	return shown
}
