package proof

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/tools/results/blind"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

const (
	// No rule may be fitted to the seeds from firstSeed on. Lower ones are for development.
	firstSeed = 3000
	seeds     = 40
	// A rig mostly waits, so several are tested at once. Each then disturbs the others too.
	rigsPerCore = 5
)

func measureAccept(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the rig cannot be built")
	}
	count := max(int(seeds*l.Scale), 1)
	s.Commands = []string{blind.Rig{Hosts: 4}.Line("/mnt", harness.ResultName)}
	errorTable := harness.NewTable("Seed")
	errorTable.Columns = append(errorTable.Columns, doc.Column{Title: "Error", Left: true})
	for _, isBusy := range []bool{false, true} {
		rigs := make([]blind.Rig, count)
		for i := range rigs {
			rigs[i] = blind.Draw(firstSeed + uint64(i))
		}
		scores, err := scoreRigs(l, rigs, isBusy)
		if err != nil {
			return err
		}
		addScores(s, &errorTable, rigs, scores, isBusy)
	}
	s.Tables = doc.Doc{errorTable}
	return nil
}

// scoreRigs tests some rigs, if need be while another program uses half of the cores.
func scoreRigs(l *harness.Lab, rigs []blind.Rig, isBusy bool) ([]blind.Score, error) {
	ctx, stop := context.WithCancel(l.Ctx)
	defer stop()
	for i := 0; isBusy && i < max(runtime.NumCPU()/2, 1); i++ {
		loop := l.Command(ctx, "while :; do :; done")
		if err := loop.Start(); err != nil {
			return nil, err
		}
		go func() { _ = loop.Wait() }() // it ends by being killed
	}
	scores := make([]blind.Score, len(rigs))
	return scores, parallel.Each(ctx, rigsPerCore*runtime.NumCPU(), len(rigs), func(_, i int) error {
		r := rigs[i]
		file, err := r.Run(l)
		if err != nil {
			return fmt.Errorf("seed %d: %w", r.Seed, err)
		}
		scores[i] = r.Score(file.Acceptance)
		fmt.Fprintf(os.Stderr, "seed %d, %d hosts, %v: %+v\n", r.Seed, r.Hosts, r.Faults, scores[i])
		return l.SaveResult(fmt.Sprintf("accept seed %d busy %v", r.Seed, isBusy), file)
	})
}

func addScores(s *harness.Sheet, errorTable *doc.Table, rigs []blind.Rig, scores []blind.Score, isBusy bool) {
	suffix := ""
	if isBusy {
		suffix = ", beside a busy program"
	}
	var faults, missed, wrong, healthy, falsePasses, falseFailures float64
	for i, score := range scores {
		seed := fmt.Sprint(rigs[i].Seed, suffix)
		faults += float64(len(rigs[i].Faults))
		missed += float64(len(score.Missed))
		wrong += float64(len(score.Wrong))
		if len(rigs[i].Faults) == 0 {
			healthy++
		}
		if len(rigs[i].Faults) == 0 && !score.Passed {
			falseFailures++
		} else if len(rigs[i].Faults) > 0 && score.Passed {
			falsePasses++
		}
		for _, f := range score.Missed {
			errorTable.Add("", seed, "missed "+f.String())
		}
		for _, f := range score.Wrong {
			errorTable.Add("", seed, fmt.Sprintf("named %s %s", f.Kind, strings.Join(f.Hosts, " ")))
		}
	}
	s.AtLeast(fmt.Sprintf("Of %.0f faults, named with kind and place%s", faults, suffix), 100*(1-missed/faults), 95,
		"%")
	s.AtMost("Rigs with a fault that pass"+suffix, falsePasses, 0, "")
	s.AtMost("Healthy parts that are named"+suffix, wrong, 0, "")
	s.AtMost(fmt.Sprintf("Of %.0f healthy rigs, those that fail%s", healthy, suffix), falseFailures, 0, "")
}
