package proof

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/measure/compare"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
)

const (
	gateJob = "--size 20MB --workers 1 --threads 1 --warm --no-sync"
	// The load changes after a time between these.
	shortestLoad, longestLoad = 2 * time.Second, 6 * time.Second
)

// shiftLoad keeps from none to two cores busy, at random, until ctx ends.
func shiftLoad(ctx context.Context) {
	random := rand.New(rand.NewPCG(1, 1))
	for ctx.Err() == nil {
		lasts := shortestLoad + time.Duration(random.Int64N(int64(longestLoad-shortestLoad)))
		until, stop := context.WithTimeout(ctx, lasts)
		harness.Spin(until, random.IntN(3))
		stop()
	}
}

// gate runs a line so many times, and counts what the comparison of the files that it wrote answers.
func gate(l *harness.Lab,
	s *harness.Sheet, table *doc.Table, name, line string, times int, measure func() (compare.Comparison, error),
) (map[compare.Outcome]int, error) {
	s.Commands = append(s.Commands, "# "+name+"\n"+line)
	outcomes, trials := map[compare.Outcome]int{}, 0
	times = max(int(l.Scale*float64(times)), 1)
	for range times {
		// The line exits 1 on a slowdown, which its files show too.
		if err := l.Do("rm -f *.json; " + line + " >/dev/null || [ $? = 1 ]"); err != nil {
			return nil, err
		}
		c, err := measure()
		if err != nil {
			return nil, err
		}
		decision := c.Gate(compare.DefaultThreshold)
		outcome, reason := decision.Outcome, decision.Reason()
		if outcome == compare.CannotJudge || len(c.Failures) > 0 {
			return nil, errors.New(reason)
		}
		fmt.Fprintf(os.Stderr, "%s, %d trials: %s\n", name, len(c.New.Trials), reason)
		outcomes[outcome]++
		trials += len(c.New.Trials)
	}
	table.Add("", name, fmt.Sprint(times), doc.Number(float64(trials)/float64(times)),
		fmt.Sprint(outcomes[compare.Fail]), fmt.Sprint(outcomes[compare.Pass]),
		fmt.Sprint(outcomes[compare.Inconclusive]))
	return outcomes, nil
}

func measureGate(l *harness.Lab, s *harness.Sheet) error {
	const healthyRuns, slowRuns, cpuRuns = 50, 10, 5
	if err := buildSlower(l); err != nil {
		return err
	}
	var loading sync.WaitGroup
	loaded, stop := context.WithCancel(l.Ctx)
	defer loading.Wait()
	defer stop()
	loading.Go(func() { shiftLoad(loaded) })

	inTurns := func() (compare.Comparison, error) {
		file, err := resultfile.Read(l.Path(harness.ResultName), nil)
		if err != nil {
			return compare.Comparison{}, err
		}
		return compare.Builds(file), nil
	}
	apart := func() (compare.Comparison, error) {
		older, err := resultfile.Read(l.Path("old.json"), nil)
		newer, newErr := resultfile.Read(l.Path("new.json"), nil)
		return compare.Files(older, newer), errors.Join(err, newErr)
	}
	against := " bench --against dsort --threshold 5 " + gateJob + " --json " + harness.ResultName
	six := "dsort bench --no-probe --trials 6 " + gateJob + " --json "
	table := harness.NewTable("Gate", "Runs", "Trials a side, mean", "Slower", "Not slower", "Inconclusive")
	slow, err := gate(l, s, &table, "--against, 10% slower", "dsort-slower"+against, slowRuns, inTurns)
	if err != nil {
		return err
	}
	same, err := gate(l, s, &table, "--against, the same build", "dsort"+against, healthyRuns, inTurns)
	if err != nil {
		return err
	}
	byCPU := func() (compare.Comparison, error) {
		c, err := inTurns()
		c.Metric = compare.CPU
		return c, err
	}
	const cpuName = "--against --metric cpu, the same build"
	if _, err := gate(l, s, &table, cpuName, "dsort"+against+" --metric cpu", cpuRuns, byCPU); err != nil {
		return err
	}
	files, err := gate(l, s, &table, "compare, the same build",
		six+"old.json >/dev/null && "+six+"new.json >/dev/null && dsort compare old.json new.json --threshold 5",
		healthyRuns, apart)
	if err != nil {
		return err
	}
	s.AtMost("False alarms in 50, `--against`", float64(same[compare.Fail]), 1, "")
	s.Note("Inconclusive answers in those 50", float64(same[compare.Inconclusive]))
	s.AtMost("False alarms in 50, `compare`", float64(files[compare.Fail]), 1, "")
	s.Note("Inconclusive answers in those 50", float64(files[compare.Inconclusive]))
	s.AtLeast("10% slowdowns caught in 10", float64(slow[compare.Fail]), 9, "")
	s.AtMost("10% slowdowns called not slower", float64(slow[compare.Pass]), 0, "")
	s.Tables = doc.Doc{table}
	return nil
}

// clockReading is the expression in clockFile from which a job's times come.
const (
	clockFile    = "internal/engine/ledger/ledger.go"
	clockReading = "time.Since(l.Zero).Seconds()"
)

// buildSlower builds dsort-slower from the sources, with a clock that runs a tenth fast.
func buildSlower(l *harness.Lab) error {
	_, err := l.InRepository(`source=$PWD/` + clockFile + `
		sed 's/` + clockReading + `/1.1 * &/' "$source" >"$BIN/ledger.go" &&
			! cmp -s "$source" "$BIN/ledger.go" &&
		printf '{"Replace": {"%s": "%s"}}' "$source" "$BIN/ledger.go" >"$BIN/overlay.json" &&
		CGO_ENABLED=0 go build -overlay "$BIN/overlay.json" -o "$BIN/dsort-slower" ./cmd/dsort`)
	return err
}
