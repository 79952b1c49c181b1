// Package benchmark runs trials of the sort, and probes of the hardware, on agents that it starts.
// The calling process is each trial's master.
package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/netshuffle"
)

const (
	defaultSize         = 1_000_000_000
	defaultLocalWorkers = 2

	// The limits are far above real use.
	maxSize           = 1e18
	maxTrials         = 100_000 // in all
	maxWorkersPerHost = 1024
)

// The values of Options' lists.
var (
	Transports   = []netshuffle.Transport{netshuffle.QUIC, netshuffle.TCP}
	Compressions = []netshuffle.Compression{netshuffle.Auto, netshuffle.None, netshuffle.S2, netshuffle.Zstd}
)

// Site is where workers run, and with what. Zero values mean the defaults.
type Site struct {
	// Hosts are reached by ssh. With neither them nor Slurm, workers run on this host.
	Hosts     []string
	Slurm     bool
	Network   string
	Dirs, Tmp []string
	// Workers are the counts to try: by default one on each host, or two on this one.
	Workers []int
	Memory  int64
	Threads int

	JoinTimeout, WorkerTimeout time.Duration
}

// Options describes a benchmark. Every combination of the lists' values is tried.
type Options struct {
	Site
	Sizes      []int64
	Data       []gensort.Kind
	Transports []netshuffle.Transport
	Compress   []netshuffle.Compression
	Trials     int // of each combination

	// Inputs is existing data to sort instead: on shared storage or, with LocalInput, each host's own.
	Inputs     []string
	LocalInput bool
	Layout     record.Layout

	NoSync, Cold, Rules, NoProbe, Keep bool
	PricePerHour                       float64
}

func (s *Site) isLocal() bool { return len(s.Hosts) == 0 && !s.Slurm }

func (o *Options) isShared() bool { return len(o.Inputs) > 0 && !o.LocalInput }

// Check refuses settings that no hosts could run.
func (s *Site) Check() error {
	switch {
	case len(s.Hosts) > 0 && s.Slurm:
		return errors.New("--hosts and --slurm both say where to run; give one of them")
	case slices.Contains(slices.Concat(s.Dirs, s.Tmp), ""):
		return errors.New("a path is empty; write . for the current directory")
	case s.Memory != 0 && s.Memory < mem.MinBudget:
		return errors.New("--memory is too little; give at least 64MB")
	case s.Threads < 0 || s.JoinTimeout < 0 || s.WorkerTimeout < 0:
		return errors.New("--threads and the timeouts must not be negative")
	case s.Slurm:
		return s.checkWorkers(job.MaxWorkers)
	}
	return s.checkWorkers(max(len(s.Hosts), 1))
}

func (s *Site) checkWorkers(hosts int) error {
	most := min(hosts*maxWorkersPerHost, job.MaxWorkers)
	for _, n := range s.Workers {
		if n < 1 || n > most {
			return fmt.Errorf("--workers %d is not between 1 and %d", n, most)
		}
	}
	return nil
}

// Check refuses options that contradict each other, or that no hosts could run.
func (o *Options) Check() error {
	return cmp.Or(o.Site.Check(), o.checkInput(), o.checkLists(), o.checkRules())
}

func (o *Options) checkInput() error {
	layout := cmp.Or(o.Layout, record.Gensort)
	switch existing := len(o.Inputs) > 0; {
	case slices.Contains(o.Inputs, ""):
		return errors.New("a path is empty; write . for the current directory")
	case existing && len(o.Sizes)+len(o.Data) > 0:
		return errors.New("--input sorts the data that is there; drop --size and --data, which describe generated data")
	case !existing && o.LocalInput:
		return errors.New("--local-input needs --input, the path of each host's own data")
	case !existing && layout != record.Gensort:
		return errors.New("generated records are 100 bytes with a 10-byte key first; another layout needs --input")
	}
	return cmp.Or(layout.Check(), o.checkEveryHostWorks(len(o.Hosts)))
}

func (o *Options) checkEveryHostWorks(hosts int) error {
	if o.LocalInput && len(o.Workers) > 0 && slices.Min(o.Workers) < hosts {
		return fmt.Errorf("--workers %d would leave out the input of some of the %d hosts; --local-input needs a worker on each",
			slices.Min(o.Workers), hosts)
	}
	return nil
}

func (o *Options) checkLists() error {
	trials := float64(max(o.Trials, 1))
	for _, values := range []int{len(o.Sizes), len(o.Data), len(o.Workers), len(o.Transports), len(o.Compress)} {
		trials *= float64(max(values, 1))
	}
	switch {
	case o.Trials < 0:
		return fmt.Errorf("--trials %d is less than 1", o.Trials)
	case trials > maxTrials:
		return fmt.Errorf("that makes %.0f trials, and the limit is %d; lower --trials, or shorten the lists", trials, maxTrials)
	case slices.ContainsFunc(o.Sizes, func(size int64) bool { return size < 0 || size > maxSize }):
		return errors.New("--size is not between 0B and 1EB")
	case !(o.PricePerHour >= 0) || math.IsInf(o.PricePerHour, 0):
		return fmt.Errorf("--price-per-hour %v is not a price; write it like 12.5", o.PricePerHour)
	}
	return cmp.Or(checkAmong(o.Data, gensort.Kinds()), checkAmong(o.Transports, Transports), checkAmong(o.Compress, Compressions))
}

func checkAmong[T ~string](values, choices []T) error {
	for _, value := range values {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of %v", value, choices)
		}
	}
	return nil
}

func (o *Options) checkRules() error {
	switch {
	case !o.Rules:
	case o.NoSync:
		return errors.New("--rules times the output's fsync; drop --no-sync, or --rules")
	case slices.ContainsFunc(o.Compress, func(c netshuffle.Compression) bool { return c != netshuffle.None }):
		return errors.New("--rules allows no compression; drop --compress, or --rules")
	}
	return nil
}

// withDefaults fills in all but the worker counts, which depend on the hosts.
func (s Site) withDefaults() Site {
	s.Dirs = listOr(s.Dirs, ".")
	s.JoinTimeout = cmp.Or(s.JoinTimeout, protocol.DefaultJoinTimeout)
	s.WorkerTimeout = cmp.Or(s.WorkerTimeout, protocol.DefaultWorkerTimeout)
	return s
}

func (s *Site) workerCounts(hosts int) []int {
	if s.isLocal() {
		return listOr(s.Workers, defaultLocalWorkers)
	}
	return listOr(s.Workers, hosts)
}

func (o Options) withDefaults() Options {
	compress := netshuffle.Auto
	if o.Rules {
		compress, o.Cold = netshuffle.None, true
	}
	o.Site, o.Trials, o.Layout = o.Site.withDefaults(), max(o.Trials, 1), cmp.Or(o.Layout, record.Gensort)
	o.Transports, o.Compress = listOr(o.Transports, netshuffle.QUIC), listOr(o.Compress, compress)
	if len(o.Inputs) > 0 {
		o.Sizes, o.Data = []int64{0}, []gensort.Kind{existingData}
		return o
	}
	whole := make([]int64, len(o.Sizes))
	for i, size := range o.Sizes {
		whole[i] = size - size%gensort.RecordSize
	}
	o.Sizes, o.Data = listOr(whole, defaultSize), listOr(o.Data, gensort.Binary)
	return o
}

// listOr returns a list without its repeats, or the default if it is empty.
func listOr[T comparable](list []T, otherwise T) (distinct []T) {
	for _, value := range list {
		if !slices.Contains(distinct, value) {
			distinct = append(distinct, value)
		}
	}
	if len(distinct) == 0 {
		return []T{otherwise}
	}
	return distinct
}
