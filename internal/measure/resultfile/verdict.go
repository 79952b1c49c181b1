package resultfile

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Verdict says what held a trial back.
type Verdict struct {
	Cause Cause `json:"cause"`
	// Workers, which are indexes, and Device name the culprit. Both are absent when all workers share the limit alike.
	Workers []int  `json:"workers,omitempty"`
	Device  string `json:"device,omitempty"` // a directory as the user gave it, or an interface
	// Reason is a sentence without its full stop. Advice continues it, and is empty if nothing would help much.
	Reason string `json:"reason,omitempty"`
	Advice string `json:"advice,omitempty"`
	// InMemory says that memory stood in for a disk. Trial.BoundSeconds then says nothing about what the disks allow.
	InMemory bool `json:"in_memory,omitempty"`
	// LimitUnknown says that Trial.BoundSeconds rests on a rate which the hardware is only known to reach. The hardware
	// may allow a shorter time.
	LimitUnknown bool    `json:"limit_unknown,omitempty"`
	Raised       []Raise `json:"raised,omitempty"`
}

// Cause is a kind of verdict.
type Cause string

// The causes.
const (
	CauseDisk      Cause = "disk"
	CauseLink      Cause = "link"
	CauseStore     Cause = "store"
	CauseCPU       Cause = "cpu"
	CauseTransport Cause = "transport"
	CauseCodec     Cause = "codec"
	CauseMemory    Cause = "memory"
	CauseUneven    Cause = "uneven-input"
	CauseOthers    Cause = "other-programs"
	CauseDsort     Cause = "dsort"
	CauseSorter    Cause = "sorter" // another sorter, which kept nothing near its limit
)

// Raise is a probed limit that the job beat. The hardware reaches at least the job's rate.
type Raise struct {
	Limit   string  `json:"limit"` // in words
	Probed  float64 `json:"probed"`
	Reached float64 `json:"reached"`
}

// Judged returns the trial's verdict, which is empty for a failed trial or a probe.
func (t *Trial) Judged() Verdict { return *cmp.Or(t.Verdict, &Verdict{}) }

// ShareOfBound returns the bound over the trial's time. It is not a number if the bound is unknown.
func (t *Trial) ShareOfBound() float64 {
	if t.BoundSeconds <= 0 || t.Judged().LimitUnknown {
		return math.NaN()
	}
	return t.BoundSeconds / t.Seconds
}

// Summary returns the cause and the culprit in a few words, as in "disk /data/b of worker 2".
func (v Verdict) Summary() string {
	text := string(cmp.Or(v.Cause, "unknown"))
	if v.Device != "" {
		text += " " + v.Device
	}
	if len(v.Workers) > 0 {
		text += " of " + english.PluralWord(len(v.Workers), "worker", "") + " " + v.WorkerList()
	}
	return text
}

// WorkerList returns the numbers of the culprits, with spaces between them.
func (v Verdict) WorkerList() string { return strings.Trim(fmt.Sprint(v.Workers), "[]") }
