package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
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
		var spinning sync.WaitGroup
		for range random.IntN(3) {
			spinning.Go(func() {
				for until.Err() == nil {
					_ = sha256.Sum256(make([]byte, 1<<12))
				}
			})
		}
		<-until.Done()
		spinning.Wait()
		stop()
	}
}

// gate runs a line so many times, and counts what the comparison of the files that it wrote answers.
func (l *lab) gate(
	s *sheet, table *doc.Table, name, line string, times int, compare func() (report.Comparison, error),
) (map[report.Outcome]int, error) {
	s.commands = append(s.commands, "# "+name+"\n"+line)
	outcomes, trials := map[report.Outcome]int{}, 0
	times = max(int(l.scale*float64(times)), 1)
	for range times {
		// The line exits 1 on a slowdown, which its files show too.
		if err := l.do("rm -f *.json; " + line + " >/dev/null || [ $? = 1 ]"); err != nil {
			return nil, err
		}
		c, err := compare()
		if err != nil {
			return nil, err
		}
		decision := c.Gate(report.DefaultThreshold)
		outcome, reason := decision.Outcome, decision.Reason()
		if outcome == report.CannotJudge || len(c.Failures) > 0 {
			return nil, errors.New(reason)
		}
		fmt.Fprintf(os.Stderr, "%s, %d trials: %s\n", name, len(c.New.Trials), reason)
		outcomes[outcome], trials = outcomes[outcome]+1, trials+len(c.New.Trials)
	}
	table.Add("", name, fmt.Sprint(times), doc.Number(float64(trials)/float64(times)),
		fmt.Sprint(outcomes[report.Fail]), fmt.Sprint(outcomes[report.Pass]), fmt.Sprint(outcomes[report.Inconclusive]))
	return outcomes, nil
}

func measureGate(l *lab, s *sheet) error {
	const healthyRuns, slowRuns = 50, 10
	if err := l.buildSlower(); err != nil {
		return err
	}
	s.intro = fmt.Sprintf("Gates with `--threshold 5`, while another program keeps from none to both of two cores "+
		"busy, and changes that every %v to %v.\nThe slower build has its clock run a tenth fast, so that its jobs "+
		"take 10%% longer.", shortestLoad, longestLoad)
	var loading sync.WaitGroup
	loaded, stop := context.WithCancel(l.ctx)
	defer loading.Wait()
	defer stop()
	loading.Go(func() { shiftLoad(loaded) })

	inTurns := func() (report.Comparison, error) {
		file, err := resultfile.Read(l.path(resultName), nil)
		if err != nil {
			return report.Comparison{}, err
		}
		return report.CompareBuilds(file), nil
	}
	apart := func() (report.Comparison, error) {
		older, err := resultfile.Read(l.path("old.json"), nil)
		newer, newErr := resultfile.Read(l.path("new.json"), nil)
		return report.Compare(older, newer), errors.Join(err, newErr)
	}
	against := " bench --against dsort --threshold 5 " + gateJob + " --json " + resultName
	six := "dsort bench --no-probe --trials 6 " + gateJob + " --json "
	table := newTable("Gate", "Runs", "Trials a side, mean", "Slower", "Not slower", "Inconclusive")
	slow, err := l.gate(s, &table, "--against, 10% slower", "dsort-slower"+against, slowRuns, inTurns)
	if err != nil {
		return err
	}
	same, err := l.gate(s, &table, "--against, the same build", "dsort"+against, healthyRuns, inTurns)
	if err != nil {
		return err
	}
	files, err := l.gate(s, &table, "compare, the same build",
		six+"old.json >/dev/null && "+six+"new.json >/dev/null && dsort compare old.json new.json --threshold 5",
		healthyRuns, apart)
	if err != nil {
		return err
	}
	s.atMost("False alarms in 50, `--against`", float64(same[report.Fail]), 1, "")
	s.atMost("False alarms in 50, `compare`", float64(files[report.Fail]), 1, "")
	s.atLeast("10% slowdowns caught in 10", float64(slow[report.Fail]), 9, "")
	s.atMost("10% slowdowns called not slower", float64(slow[report.Pass]), 0, "")
	s.tables = doc.Doc{table}
	return nil
}

// buildSlower builds dsort-slower from the sources with one line changed.
func (l *lab) buildSlower() error {
	_, err := l.inRepository(`source=$PWD/internal/engine/master/ledger.go
		sed 's/time.Since(l.zero).Seconds()/1.1 * &/' "$source" >"$BIN/ledger.go" &&
			! cmp -s "$source" "$BIN/ledger.go" &&
		printf '{"Replace": {"%s": "%s"}}' "$source" "$BIN/ledger.go" >"$BIN/overlay.json" &&
		go build -overlay "$BIN/overlay.json" -o "$BIN/dsort-slower" ./cmd/dsort`)
	return err
}
