// Results measures dsort against its peers and its targets, and rewrites the generated parts of
// RESULTS.md. Run it from the root of the repository, on Linux, on a machine that is otherwise idle:
//
//	make results [ONLY=memory,external] [ROUNDS=5] [DIR=/disk] [SCALE=0.05]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
)

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// section is one part of the page, which can be measured alone.
type section struct {
	name, title string
	disk        int64 // the most that it has on the disk at once, at full size
	measure     func(*lab, *sheet) error
}

// sections is in the order of the page.
var sections = []section{
	{"bound", "Against the hardware's bound", 12 * gb, measureBound},
	{"verdict", "The verdict", 4 * gb, measureVerdict},
	{"forecast", "Planning on the rig", 6 * gb, measureForecast},
	{"gate", "The regression gate", 1 * gb, measureGate},
	{"memory", "In memory", 4 * gb, measureMemory},
	{"shapes", "Key shapes", 9 * gb, measureShapes},
	{"keys", "Typed keys", 4 * gb, measureKeys},
	{"external", "Larger than memory", 14 * gb, measureExternal},
	{"scaling", "Ten times the data", 52 * gb, measureScaling},
	{"tools", "Generate and validate", 3 * gb, measureTools},
	{"merge", "Merge", 0, measureMerge},
	{"workers", "Two workers", 3 * gb, measureWorkers},
	{"cores", "Threads", 3 * gb, measureCores},
	{"quic", "QUIC", 0, measureQUIC},
	{"compression", "Compression", 5 * gb, measureCompression},
	{"links", "Shaped links", 2 * gb, measureLinks},
	{"networks", "Two networks", 1 * gb, measureNetworks},
	{"store", "Object storage", 45 * gb, measureStore},
	{"recovery", "Recovery", 3 * gb, measureRecovery},
	{"resume", "A master that comes back", 4 * gb, measureResume},
	{"soak", "Random faults", 0, measureSoak},
	{"simulation", "Simulated faults", 0, measureSimulation},
	{"master", "The master at scale", 0, measureMaster},
	{"plan", "Planning", 33 * gb, measurePlan},
	{"wordcount", "Word count", 16 * gb, measureWordCount},
}

type options struct {
	only   []string
	rounds int
	scale  float64
	dir    string
	page   string
}

func main() {
	var opts options
	cmd := &cobra.Command{
		Use:   "results",
		Short: "Measure dsort against its peers and targets, and rewrite RESULTS.md",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return measureAll(cmd.Context(), opts) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&opts.only, "only", nil, "measure these sections, in this order (default: "+sectionNames()+")")
	flags.IntVar(&opts.rounds, "rounds", 5, "how often each contestant runs")
	flags.Float64Var(&opts.scale, "scale", 1,
		"shrink all data by this factor, for a trial that leaves RESULTS.md alone")
	flags.StringVar(&opts.dir, "dir", ".", "a directory on the disk to measure")
	flags.StringVar(&opts.page, "page", "",
		"the page to rewrite (default: RESULTS.md, or bin/RESULTS-trial.md with --scale)")
	os.Exit(cli.Execute(cmd, os.Args[1:]))
}

func sectionNames() string {
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

// settle checks the options, fills in the page and returns the sections to measure.
func (o *options) settle() ([]section, error) {
	switch {
	case o.rounds < 1:
		return nil, cli.Usagef("--rounds must be at least 1")
	case !(o.scale >= 0.001 && o.scale <= 1):
		return nil, cli.Usagef("--scale must be from 0.001 to 1")
	case o.page == "" && o.scale == 1:
		o.page = "RESULTS.md"
	case o.page == "":
		o.page = filepath.Join("bin", "RESULTS-trial.md")
	}
	if len(o.only) == 0 {
		return sections, nil
	}
	var chosen []section
	for _, name := range o.only {
		name = strings.TrimSpace(name)
		i := slices.IndexFunc(sections, func(s section) bool { return strings.EqualFold(s.name, name) })
		if i < 0 {
			return nil, cli.Usagef("there is no section %q; choose from %s", name, sectionNames())
		}
		chosen = append(chosen, sections[i])
	}
	return chosen, nil
}

// measureAll goes on past a section that fails, since each takes minutes.
func measureAll(ctx context.Context, opts options) (err error) {
	chosen, err := opts.settle()
	if err != nil {
		return err
	}
	if _, err := readPage(opts.page); err != nil {
		return err
	}
	l, err := openLab(ctx, opts, chosen)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	var incomplete []string
	for _, s := range chosen {
		start := time.Now()
		fmt.Fprintf(os.Stderr, "== %s\n", s.name)
		sheet := l.newSheet()
		failure := s.measure(l, sheet)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted; %s keeps the sections that were done", opts.page)
		}
		if failure != nil {
			fmt.Fprintf(os.Stderr, "%s failed, and keeps its old figures: %v\n", s.name, failure)
		} else if err := publish(opts.page, s, sheet); err != nil {
			return err
		}
		if failure != nil || len(sheet.gaps) > 0 {
			incomplete = append(incomplete, s.name)
		}
		if err := l.clear("*"); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "== %s took %v\n\n", s.name, time.Since(start).Round(time.Second))
	}
	if len(incomplete) > 0 {
		return fmt.Errorf("%s is incomplete; see above, then run again with ONLY=%s",
			opts.page, strings.Join(incomplete, ","))
	}
	return nil
}
