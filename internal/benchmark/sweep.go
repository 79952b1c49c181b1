package benchmark

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/netshuffle"
)

// existingData stands for the user's own files where a kind of record would.
const existingData gensort.Kind = "input"

// dataset is an input as it lies on the workers' disks.
type dataset struct {
	id      agent.InputID
	kind    gensort.Kind
	bytes   int64
	workers int
}

// combination is one point of a sweep.
type combination struct {
	dataset
	transport netshuffle.Transport
	compress  netshuffle.Compression
}

// step is one trial.
type step struct {
	combination
	// spent are the inputs that no trial from this one on reads.
	spent []agent.InputID
}

// sweep returns the trials in order. Each round tries every combination once, so that a change in
// the machine's mood falls on all alike. An input is made for its first trial, and unless it is to
// be kept, goes after its last.
func sweep(o *Options) (steps []step) {
	round := combinations(o)
	for trial := range o.Trials {
		for i, c := range round {
			s := step{combination: c}
			if trial == o.Trials-1 && !o.Keep && i > 0 && round[i-1].id != c.id {
				s.spent = []agent.InputID{round[i-1].id}
			}
			steps = append(steps, s)
		}
	}
	return steps
}

func combinations(o *Options) (all []combination) {
	for _, d := range datasets(o) {
		for _, transport := range o.Transports {
			for _, compress := range o.Compress {
				all = append(all, combination{d, transport, compress})
			}
		}
	}
	return all
}

// datasets returns the inputs, each at the index that is its id.
func datasets(o *Options) (all []dataset) {
	for _, bytes := range o.Sizes {
		for _, kind := range o.Data {
			for _, workers := range o.Workers {
				all = append(all, dataset{agent.InputID(len(all)), kind, bytes, workers})
			}
		}
	}
	return all
}

// describe names a combination by the settings that the sweep varies.
func (c combination) describe(o *Options) string {
	var parts []string
	add := func(values int, text string) {
		if values > 1 {
			parts = append(parts, text)
		}
	}
	add(len(o.Sizes), doc.Bytes(c.bytes))
	add(len(o.Data), fmt.Sprint(c.kind, " data"))
	add(len(o.Workers), english.Plural(c.workers, "worker", ""))
	add(len(o.Transports), strings.ToUpper(string(c.transport)))
	add(len(o.Compress), fmt.Sprint("compress ", c.compress))
	return strings.Join(parts, ", ")
}

// neighbours returns how many of a job's workers run on a host, when they are dealt in turn.
func neighbours(workers, hosts, host int) int { return (workers + hosts - 1 - host) / hosts }

// roomNeeded returns the most that a sweep of generated data puts on one host's disks at a time.
// The host's workers have budgetOf(their number) each.
func roomNeeded(steps []step, hosts, host int, budgetOf func(neighbours int) mem.Budget) (need agent.Check) {
	var inputs int64
	held := map[agent.InputID]int64{}
	for _, s := range steps {
		for _, id := range s.spent {
			inputs -= held[id]
		}
		here, each := neighbours(s.workers, hosts, host), s.bytes/int64(s.workers)
		share := int64(here) * each
		if _, made := held[s.id]; !made {
			held[s.id], inputs = share, inputs+share
		}
		need.DataBytes = max(need.DataBytes, inputs+share)
		if here > 0 && spills(s.combination, budgetOf(here), each) {
			need.RunBytes = max(need.RunBytes, share)
		}
	}
	return need
}

// spills reports whether a worker with so many bytes to sort puts its runs on disk.
func spills(c combination, b mem.Budget, bytes int64) bool {
	if b.Networked = c.workers > 1; !b.Networked && b.FitsWhole(bytes/gensort.RecordSize, gensort.RecordSize) {
		return false
	}
	return b.Networked && c.transport == netshuffle.TCP || !b.HoldsRuns(bytes)
}
