package criteria

import (
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func TestColdAndTheRulesNeedEvidence(t *testing.T) {
	const (
		input   = "the input was not cold"
		output  = "the output was not seen to reach a device"
		records = "the records are not gensort's"
	)
	for name, c := range map[string]struct {
		change func(*resultfile.Trial)
		cold   bool
		unmet  []string
	}{
		"all on disks":     {func(*resultfile.Trial) {}, true, nil},
		"only runs are":    {func(t *resultfile.Trial) { t.Workers[7].DiskReadBytes /= 2 }, false, []string{input}},
		"output in memory": {func(t *resultfile.Trial) { t.Workers[7].DiskWriteBytes /= 2 }, false, []string{output}},
		"all in memory": {
			func(t *resultfile.Trial) { t.Workers[7].Usage = meter.Usage{} }, false, []string{input, output},
		},
		"a key of one byte": {func(t *resultfile.Trial) { t.Settings.KeySize = 1 }, true, []string{records}},
		"other records":     {func(t *resultfile.Trial) { t.ForeignRecords = true }, true, []string{records}},
	} {
		trial := resulttest.Trial(40)
		trial.Settings.Rules = true
		trial.Settings.Compress = "none"
		c.change(&trial)
		// A file from an earlier release may claim to be cold.
		claimed := UnmetRules(&trial)
		warning := trial.SettleCold()
		if trial.Settings.Cold != c.cold || (warning == "") != c.cold {
			t.Errorf("%s: cold is %v, with the warning %q", name, trial.Settings.Cold, warning)
		}
		if settled := UnmetRules(&trial); !slices.Equal(settled, c.unmet) || !slices.Equal(claimed, c.unmet) {
			t.Errorf("%s: the unmet rules are %q, and were %q", name, settled, claimed)
		}
	}
}
