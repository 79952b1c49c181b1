// Package criteria holds a result to what its user demanded with --rules or --cold.
package criteria

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// UnmetRules lists the ways in which t departs from the conditions of --rules.
func UnmetRules(t *resultfile.Trial) (unmet []string) {
	s := t.Setup()
	evidence := t.DeviceEvidence()
	for _, rule := range []struct {
		met  bool
		name string
	}{
		// A trial also counts as warm if only its output missed the devices. The next rule names that case.
		{(s.Cold || !evidence.Written) && evidence.Read, "the input was not cold"},
		{evidence.Written || !s.Rules && !evidence.Read, "the output was not seen to reach a device"},
		{s.HasGensortLayout() && !t.ForeignRecords, "the records are not gensort's"},
		{s.Compress == "none" || s.Transport == "none", "compression was allowed"},
		{s.Rules, "start-up was not timed"},
		{s.Sync, "fsync was skipped"},
		{t.Valid != nil && *t.Valid, "the output was not validated"},
	} {
		if !rule.met {
			unmet = append(unmet, rule.name)
		}
	}
	return unmet
}

// CheckConditions returns an error if a trial that succeeded did not meet the rules that it was run under, or was not
// cold although coldAsked says that its user asked for that.
func CheckConditions(t *resultfile.Trial, coldAsked bool) error {
	if t.Error != nil {
		return nil
	}
	if unmet := UnmetRules(t); t.Settings.Rules && len(unmet) > 0 {
		return fmt.Errorf("--rules was not met: %s; the job itself succeeded", strings.Join(unmet, ", "))
	}
	if lack := t.DeviceEvidence().Lack(); coldAsked && (lack != "" || !t.Settings.Cold) {
		lack = cmp.Or(lack, "the page cache was used")
		return fmt.Errorf("--cold was not met: %s; the job itself succeeded, and is reported as warm", lack)
	}
	return nil
}

// Score returns the terabytes a minute of a sort that took so many seconds, and the cost of a terabyte. Both are zero
// unless the sort met the rules.
func Score(t *resultfile.Trial, seconds float64) (perMinute, cost float64) {
	if !t.Settings.IsSort() || t.Failure() != "" || len(UnmetRules(t)) > 0 {
		return 0, 0
	}
	terabytes := float64(t.Bytes) / 1e12
	cost = t.Settings.PricePerHour*seconds/3600 + t.Settings.RequestPrices.Of(t.Store)
	return calc.Ratio(terabytes, seconds/60), calc.Ratio(cost, terabytes)
}
