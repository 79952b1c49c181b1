package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/criteria"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// trialHeading gives the result in one line, and the settings below it.
func trialHeading(t *resultfile.Trial) doc.Heading {
	heading := doc.Heading{Detail: describe.Setup(t.Setup())}
	switch {
	case t.Error != nil:
		heading.Title = "Failed"
		if t.Seconds > 0 {
			heading.Title += " after " + doc.Duration(t.Seconds)
		}
		return heading
	case t.Failure() != "":
		heading.Title = "INVALID output after " + doc.Duration(t.Seconds)
		return heading
	case t.Settings.IsSort():
		heading.Title = fmt.Sprintf("Sorted %s in %s", doc.Bytes(t.Bytes), doc.Duration(t.Seconds))
	default:
		heading.Title = fmt.Sprintf("Ran %s on %s in %s", t.Settings.Job, doc.Bytes(t.Bytes), doc.Duration(t.Seconds))
	}
	if rate := doc.MB(float64(t.Bytes) / t.Seconds); rate != "" {
		heading.Title += fmt.Sprintf(": %s MB/s, %s records/s", rate, doc.Number(float64(t.Records)/t.Seconds))
	}
	return heading
}

// Line gives a good trial's result in a few words.
func Line(t *resultfile.Trial) string {
	line := doc.Duration(t.Seconds)
	if rate := doc.MB(float64(t.Bytes) / t.Seconds); rate != "" {
		line += ", " + rate + " MB/s"
	}
	if share := doc.Percent(t.ShareOfBound()); share != "" {
		line += ", " + share + " of the limit"
	}
	if t.IsDisturbed() {
		line += ", disturbed by a fault"
	}
	return line + ", bottleneck: " + t.Judged().Summary()
}

func trialFacts(t *resultfile.Trial) doc.Facts {
	facts := hardwareFacts(t.Workers)
	add := func(label, text string, tone doc.Tone) {
		if text != "" {
			facts = append(facts, doc.Fact{Label: label, Text: text, Tone: tone})
		}
	}
	add("Transport", transportText(t), "")
	add("Shuffle", shuffleText(t.Shuffle), "")
	add("Store", storeText(t.Store), "")
	facts = append(facts, faultFacts(t)...)
	if t.Retries > 0 {
		add("Retries", english.Plural(t.Retries, "task", "")+" ran again", "")
	}
	if t.Failure() != "" {
		if t.Valid != nil && !*t.Valid {
			add("Output", "INVALID", doc.Bad)
		}
		return facts
	}
	facts = append(facts, layoutFacts(t.Setup())...)
	add("Balance", balanceText(t), "")
	if t.Settings.IsSort() {
		add("Output", validationText(t), "")
	}
	if t.Settings.Rules {
		add("Rules", rulesText(t), "")
	}
	add("Counters", countersText(t.Counters), "")
	add("Energy", energyText(t.Energy), "")
	return slices.Concat(facts, unsteadyFacts(t.Workers, true), raisedFacts(t.Judged().Raised))
}

// transportText says what --transport auto chose, and why. It is empty if the user chose, or if there are no peers.
func transportText(t *resultfile.Trial) string {
	if t.TransportReason == "" || t.WorkerCount() == 1 {
		return ""
	}
	return "auto chose " + strings.ToUpper(t.Settings.Transport) + ", since " + t.TransportReason
}

// layoutFacts says how a sort has cut its input into records, so that a wrong default does not go unseen.
func layoutFacts(s resultfile.Setup) doc.Facts {
	isGensorts := s.Data != resultfile.OwnInput && s.Key == "" && s.KeyOffset == 0 &&
		s.RecordSize == record.Gensort.Size && s.KeySize == record.Gensort.KeySize
	if !s.IsSort() || s.RecordSize <= 0 || isGensorts {
		return nil
	}
	key := fmt.Sprintf("a %d-byte key at offset %d", s.KeySize, s.KeyOffset)
	if s.Key != "" {
		key = "the key " + s.Key
	}
	return doc.Facts{{Label: "Records", Text: english.Plural(s.RecordSize, "byte", "") + ", with " + key}}
}

func shuffleText(s resultfile.Shuffle) string {
	if s.Bytes <= 0 || s.WireBytes <= 0 {
		return ""
	}
	text := fmt.Sprintf("%s crossed as %s, compression ratio %.2f",
		doc.Bytes(s.Bytes), doc.Bytes(s.WireBytes), float64(s.Bytes)/float64(s.WireBytes))
	if s.SendfileBytes > 0 {
		text += ", " + doc.Percent(float64(s.SendfileBytes)/float64(s.Bytes)) + " by sendfile"
	}
	return text
}

func storeText(s meter.StoreCounters) string {
	if s.Requests() <= 0 {
		return ""
	}
	return fmt.Sprintf("%s read and %s written by %s GET and %s PUT requests, %s of them retries",
		doc.Bytes(s.Read), doc.Bytes(s.Written), humanize.Comma(s.Gets), humanize.Comma(s.Puts),
		humanize.Comma(s.Retries))
}

func balanceText(t *resultfile.Trial) string {
	if len(t.Workers) < 2 || !t.Settings.IsDsort() {
		return ""
	}
	excess := func(what string, records func(resultfile.Worker) float64) string {
		s := calc.Sample(t.Workers, records)
		if s.Mean() <= 0 {
			return ""
		}
		return fmt.Sprintf("%.1f%% in %s", 100*max(s.Quantile(1)/s.Mean()-1, 0), what)
	}
	text := doc.Join(" and ",
		excess("output", func(w resultfile.Worker) float64 { return float64(w.RecordsOut) }),
		excess("input", func(w resultfile.Worker) float64 { return float64(w.RecordsIn) }))
	if text == "" {
		return ""
	}
	return "the fullest worker is above an even share by " + text
}

func validationText(t *resultfile.Trial) string {
	records := humanize.Comma(t.Records) + " records"
	if t.Valid == nil {
		return records + ", not validated"
	}
	text := "valid: " + records + " in order"
	if t.Checksum != "" {
		text += ", checksum " + t.Checksum
	}
	if t.DuplicateKeys != nil {
		text += ", " + humanize.Comma(*t.DuplicateKeys) + " duplicate keys"
	}
	return text
}

func rulesVerdict(unmet []string) string {
	if len(unmet) > 0 {
		return "not met: " + strings.Join(unmet, ", ")
	}
	return "met"
}

func rulesText(t *resultfile.Trial) string {
	if unmet := criteria.UnmetRules(t); len(unmet) > 0 || t.Seconds <= 0 || t.Bytes <= 0 {
		return rulesVerdict(unmet)
	}
	perMinute, cost := criteria.Score(t, t.Seconds)
	text := fmt.Sprintf("met: %s TB/min, %s records/s", doc.Number(perMinute), doc.Number(float64(t.Records)/t.Seconds))
	if cost > 0 {
		text += fmt.Sprintf(", cost %s per TB at %s an hour", doc.Number(cost), humanize.Ftoa(t.Settings.PricePerHour))
	}
	if prices := t.Settings.RequestPrices; prices != (resultfile.RequestPrices{}) {
		text += fmt.Sprintf(", and %g for a thousand GETs and %g for as many PUTs", prices.Gets, prices.Puts)
	}
	return text
}

func countersText(counters map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		parts = append(parts, name+" "+humanize.Comma(counters[name]))
	}
	return strings.Join(parts, "; ")
}
