package bench

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

// existingData stands for the user's own files where a kind of record would.
const existingData gensort.Kind = resultfile.OwnInput

// dataset is an input as it lies on the workers' disks.
type dataset struct {
	id         inputID
	kind       gensort.Kind
	bytes      int64
	workers    int
	recordSize int
}

func (d dataset) records() int64 { return d.bytes / int64(max(d.recordSize, 1)) }

// withBytes returns the dataset with so many bytes, rounded down to whole records.
func (d dataset) withBytes(bytes int64) dataset {
	d.bytes = bytes - bytes%int64(max(d.recordSize, 1))
	return d
}

// configuration is one point of a sweep.
type configuration struct {
	dataset
	transport netshuffle.Transport
	compress  netshuffle.Compression
	// These are zero where they follow the host.
	memory  int64
	threads int
	sorter  Sorter
}

// budget returns a worker's budget, given its default one.
func (c configuration) budget(b mem.Budget) mem.Budget {
	b.Memory = cmp.Or(c.memory, b.Memory)
	b.Threads = cmp.Or(c.threads, b.Threads)
	return b
}

// job returns the configuration without the settings that make no difference to its job.
func (c configuration) job(chosen choices) configuration {
	if !c.sorter.isDsort() {
		return configuration{dataset: c.dataset, sorter: c.sorter}
	}
	c.transport = chosen.settle(c.transport, c.workers)
	if c.workers == 1 {
		c.transport = ""
		c.compress = ""
	}
	if c.memory > 0 && c.threads > 0 {
		c.threads = mem.Budget{Memory: c.memory, Threads: c.threads, Networked: c.workers > 1}.UsableThreads()
	}
	return c
}

// step is one trial.
type step struct {
	configuration
	// spent are the inputs that no trial from this one on reads.
	spent []inputID
	// name is empty for the only trial.
	name     string
	isWarmup bool
}

// sweep returns the trials in order. Each round tries every configuration once, so that a drift in
// the machine's speed affects all alike. An input is made for its first trial, and unless it is to
// be kept, is removed after its last.
func sweep(o *Options, chosen choices) (steps []step) {
	round := configurations(o.Sweep, chosen)
	for trial := range o.Trials {
		for i, c := range round {
			s := step{configuration: c}
			if all := o.Trials * len(round); all > 1 {
				s.name = c.named(o.Sweep, fmt.Sprintf("trial %d of %d", len(steps)+1, all))
			}
			if trial == o.Trials-1 && !o.Keep && o.Duration == 0 && i > 0 && round[i-1].id != c.id {
				s.spent = []inputID{round[i-1].id}
			}
			steps = append(steps, s)
		}
	}
	return steps
}

// configurations returns the configurations that make different jobs.
func configurations(s Sweep, chosen choices) (all []configuration) {
	seen := map[configuration]bool{}
	add := func(c configuration) {
		for _, c.sorter = range listOr(s.Sorter, Sorter{}) {
			if !seen[c.job(chosen)] {
				seen[c.job(chosen)] = true
				all = append(all, c)
			}
		}
	}
	for _, d := range datasets(s) {
		for _, transport := range s.Transport {
			for _, compress := range s.Compress {
				for _, memory := range s.Memory {
					for _, threads := range s.Threads {
						add(configuration{d, transport, compress, memory, threads, Sorter{}})
					}
				}
			}
		}
	}
	return all
}

// datasets returns the inputs, each at the index that is its id.
func datasets(s Sweep) (all []dataset) {
	seen := map[dataset]bool{}
	for _, bytes := range s.Size {
		for _, kind := range s.Data {
			for _, recordSize := range s.RecordSize {
				for _, workers := range s.Workers {
					if d := (dataset{0, kind, 0, workers, recordSize}).withBytes(bytes); !seen[d] {
						seen[d] = true
						d.id = inputID(len(all))
						all = append(all, d)
					}
				}
			}
		}
	}
	return all
}

// named adds to a trial's name the settings that the sweep varies.
func (c configuration) named(s Sweep, name string) string {
	var parts []string
	add := func(values int, text string) {
		if values > 1 {
			parts = append(parts, text)
		}
	}
	add(len(s.Sorter), c.sorterName())
	add(len(s.Size), doc.Bytes(c.bytes))
	add(len(s.Data), fmt.Sprint(c.kind, " data"))
	add(len(s.Workers), english.Plural(c.workers, "worker", ""))
	if c.workers > 1 && c.sorter.isDsort() {
		transport := strings.ToUpper(string(c.transport))
		if c.transport == AutoTransport {
			transport = "transport auto"
		}
		add(len(s.Transport), transport)
		add(len(s.Compress), fmt.Sprint("compress ", c.compress))
	}
	add(len(s.RecordSize), fmt.Sprint(c.recordSize, "-byte records"))
	if c.sorter.isDsort() {
		add(len(s.Memory), doc.Bytes(c.memory)+" memory")
		add(len(s.Threads), english.Plural(c.threads, "thread", ""))
	}
	if len(parts) == 0 {
		return name
	}
	return name + " (" + strings.Join(parts, ", ") + ")"
}

// room is disk space on one host, in bytes.
type room struct{ data, runs int64 }

// roomNeeded returns the most that a sweep of generated data puts on one host's disks at a time. onHost
// says how many of a job's workers run there, and what each may use.
func roomNeeded(steps []step, onHost func(workers int) (int, mem.Budget)) (need room) {
	var inputs int64
	held := map[inputID]int64{}
	for _, s := range steps {
		for _, id := range s.spent {
			inputs -= held[id]
		}
		here, budget := onHost(s.workers)
		each := s.bytes / int64(s.workers)
		share := int64(here) * each
		if _, made := held[s.id]; !made {
			held[s.id] = share
			inputs += share
		}
		need.data = max(need.data, inputs+share)
		if here > 0 && s.sorter.isDsort() && spills(s.configuration, s.budget(budget), each) {
			need.runs = max(need.runs, share)
		}
	}
	return need
}

// spills reports whether a worker with so many bytes to sort puts its runs on disk.
func spills(c configuration, b mem.Budget, bytes int64) bool {
	return sizing.Setup{
		Layout:  record.Layout{Size: c.recordSize, KeySize: min(c.recordSize, record.Gensort.KeySize)},
		Records: int64(c.workers) * bytes / int64(c.recordSize),
		Workers: c.workers, Disks: 1, Memory: b.Memory, Threads: b.Threads,
	}.Outline().RunsOnDisk
}
