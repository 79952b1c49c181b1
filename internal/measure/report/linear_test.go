package report_test

import (
	"errors"
	"io"
	"testing"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// sweepOf returns a sweep over sizes and workers. Its trials have no details, whose cost would hide a cost that grows
// with the square of the sweep's length.
func sweepOf(configurations int) resultfile.File {
	settings := resulttest.Trial(1).Settings
	var f resultfile.File
	for i := range configurations {
		settings.Workers = 1 + i%4
		f.Trials = append(f.Trials, resultfile.Trial{Settings: settings, Bytes: int64(1+i/4) * 1e6, Seconds: 1})
	}
	return f
}

func TestWorkIsLinearInConfigurations(t *testing.T) {
	jobs := map[string]func(resultfile.File) error{
		"compare": func(f resultfile.File) error {
			half := resultfile.New(f.Trials[:len(f.Trials)/2]...)
			c := compare.Files(f, half)
			decision := c.Gate(5)
			return errors.Join(c.Doc(5, &decision).WriteMarkdown(io.Discard), c.WriteCSV(io.Discard, 5, &decision))
		},
		"against": func(f resultfile.File) error {
			f.Against = &resultfile.Build{Trials: f.Trials}
			return report.Table(io.Discard, f)
		},
		"history of sweeps": func(f resultfile.File) error { return report.Table(io.Discard, f, f) },
		"long history": func(f resultfile.File) error {
			files := make([]resultfile.File, len(f.Trials))
			for i := range files {
				files[i] = resultfile.New(f.Trials[0])
			}
			return report.Table(io.Discard, files...)
		},
	}
	for format, write := range formats {
		jobs[format] = func(f resultfile.File) error { return write(io.Discard, f) }
	}
	for name, job := range jobs {
		allocations := func(configurations int) float64 {
			f := sweepOf(configurations)
			return testing.AllocsPerRun(1, func() {
				if err := job(f); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		if small, large := allocations(100), allocations(400); large > 4.5*small {
			t.Errorf("%s: %v allocations for 100 configurations, and %v for 400", name, small, large)
		}
	}
}
