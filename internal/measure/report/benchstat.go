package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/phases"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Benchstat writes a line for each good trial in Go's benchmark format. The version is a
// comment, since benchstat does not compare results whose "key: value" lines differ.
func Benchstat(w io.Writer, files ...resultfile.File) error {
	for _, f := range files {
		if err := writeBenchstat(w, f); err != nil {
			return err
		}
	}
	return nil
}

func writeBenchstat(w io.Writer, f resultfile.File) error {
	var out strings.Builder
	fmt.Fprintf(&out, "# dsort %s\n", doc.Printable(doc.Join(" ", f.Version, f.Label)))
	if f.Unfinished {
		out.WriteString("# the benchmark did not finish; these are its trials so far\n")
	}
	keys := nameKeys(f.Series())
	lines := 0
	for i := range f.Trials {
		t := &f.Trials[i]
		switch {
		case t.Failure() != "":
			fmt.Fprintf(&out, "# trial %d failed: %s\n", i+1, doc.Printable(t.Failure()))
			continue
		case t.Settings.Job == resultfile.ProbeJob:
			out.WriteString(probeLines(t))
		case t.Seconds < 1e-9 || doc.Number(t.Seconds*1e9) == "":
			fmt.Fprintf(&out, "# trial %d has no time\n", i+1)
		default:
			out.WriteString(trialLine(t, keys))
		}
		lines++
	}
	if lines == 0 {
		return errors.New("every trial failed, so there is nothing for benchstat; --format table shows the errors")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// nameKeys returns the settings in a benchmark's name: those that bench can sweep, the cache and
// fsync modes, and any others that it takes to tell the file's setups apart. Users keep these names to compare
// with later ones, so a setting that is added shows only in a file that uses it.
func nameKeys(all []resultfile.Series) describe.Settings {
	names := []string{"job", "size", "workers", "data", "transport", "compress", "sync", "cold", "rules"}
	if slices.ContainsFunc(all, func(s resultfile.Series) bool { return s.InStore }) {
		names = append(names, "store")
	}
	if slices.ContainsFunc(all, func(s resultfile.Series) bool { return !s.IsDsort() }) {
		names = append(names, "sorter")
	}
	if usual := describe.AllSettings.Only(names...); usual.TellApart(all) {
		return usual
	}
	if slices.ContainsFunc(all, func(s resultfile.Series) bool { return s.Key != "" }) {
		names = append(names, "key")
	}
	return describe.AllSettings.Only(append(names, "shared", "layout", "memory", "threads")...)
}

func trialLine(t *resultfile.Trial, keys describe.Settings) string {
	line := "BenchmarkDsort"
	for _, key := range keys {
		value := key.Value(t.Setup())
		if key.Name == "size" || key.Name == "memory" {
			value = strings.ReplaceAll(value, " ", "")
		}
		line += "/" + key.Name + "=" + url.PathEscape(value)
	}
	line += " 1"
	add := func(value float64, unit string) {
		if value > 0 && doc.Number(value) != "" {
			line += fmt.Sprintf(" %s %s", humanize.FtoaWithDigits(value, 6), unit)
		}
	}
	add(math.Round(t.Seconds*1e9), "ns/op")
	add(float64(t.Bytes)/1e6/t.Seconds, "MB/s")
	for _, name := range phases.Order {
		add(t.Phase(name).Seconds, string(name)+"-sec/op")
	}
	add(phases.CPUSeconds(t), "cpu-sec/op")
	add(float64(t.PeakRSS()), "peak-RSS-B")
	return line + "\n"
}

func probeLines(t *resultfile.Trial) string {
	var lines string
	total := hardware.TotalLimits(t.Workers)
	for _, m := range hardware.Measures {
		if rate := m.Of(total); doc.MB(rate) != "" {
			lines += fmt.Sprintf("BenchmarkProbe/workers=%d/limit=%s 1 %.6g MB/s\n",
				len(t.Workers), strings.ReplaceAll(m.Name, "_", "-"), rate/1e6)
		}
	}
	return lines
}
