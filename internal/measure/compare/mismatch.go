package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// condition is something besides the build that a time depends on.
type condition string

// The conditions that can differ between two results of one command line.
const (
	inputCondition    condition = "input"
	hardwareCondition condition = "hardware"
	memoryCondition   condition = "memory"
	threadsCondition  condition = "threads"
)

// mismatch is a condition that differs between two results. A comparison and a history both report mismatches.
type mismatch struct {
	condition    condition
	older, newer string
}

// mismatches lists the conditions that differ between the two sides of a pair. A side's input is known only if
// that side has good trials.
func (p Pair) mismatches() []mismatch {
	all := slices.Concat(p.inputMismatch(), hardwareMismatch(p.Old.Typical().Workers, p.New.Typical().Workers))
	// Default memory follows the host's memory, and the kernel keeps a slightly different amount at each boot.
	const bootVariation = 0.01
	if math.Abs(float64(p.New.Memory)-float64(p.Old.Memory)) > bootVariation*float64(p.Old.Memory) {
		all = append(all, mismatch{memoryCondition, doc.Bytes(p.Old.Memory), doc.Bytes(p.New.Memory)})
	}
	if p.Old.Threads != p.New.Threads {
		all = append(all, mismatch{threadsCondition, fmt.Sprint(p.Old.Threads), fmt.Sprint(p.New.Threads)})
	}
	return all
}

// inputMismatch is empty if all good trials of the pair agree on the records' count, the checksum and the fingerprint,
// as far as they have those. Two different jobs are not expected to have the same input.
func (p Pair) inputMismatch() []mismatch {
	if p.Unlike {
		return nil
	}
	for _, identity := range []func(*resultfile.Trial) string{recordsText, checksumText, fingerprintText} {
		older, newer := distinctValues(p.Old, identity), distinctValues(p.New, identity)
		if len(older) > 1 || len(newer) > 1 || len(older) == 1 && len(newer) == 1 && older[0] != newer[0] {
			return []mismatch{{inputCondition, listed(older), listed(newer)}}
		}
	}
	return nil
}

func recordsText(t *resultfile.Trial) string { return humanize.Comma(t.Records) + " records" }

func checksumText(t *resultfile.Trial) string {
	if t.Checksum == "" {
		return ""
	}
	return "checksum " + t.Checksum
}

func fingerprintText(t *resultfile.Trial) string {
	if t.InputFingerprint == "" {
		return ""
	}
	return "fingerprint " + t.InputFingerprint
}

// hardwareMismatch is empty if the hosts are alike, or if one side does not describe its hosts.
func hardwareMismatch(olderWorkers, newerWorkers []resultfile.Worker) []mismatch {
	older, newer := describe.Hardware(olderWorkers), describe.Hardware(newerWorkers)
	if len(older) == 0 || len(newer) == 0 || slices.Equal(older, newer) {
		return nil
	}
	return []mismatch{{hardwareCondition, listed(older), listed(newer)}}
}

// distinctValues returns the values other than "" that the good trials have, in order.
func distinctValues(s resultfile.Series, value func(*resultfile.Trial) string) []string {
	values := map[string]bool{}
	for _, t := range s.Good {
		values[value(t)] = true
	}
	delete(values, "")
	return slices.Sorted(maps.Keys(values))
}

func listed(values []string) string {
	return cmp.Or(strings.Join(doc.Few(values, doc.MaxListed, "more"), " and "), "unknown")
}
