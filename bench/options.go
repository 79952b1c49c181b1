package bench

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/kube"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

const (
	defaultSize         = 1_000_000_000
	defaultLocalWorkers = 2
)

// Options describes a benchmark. The zero value sorts 1 GB once, cold, on two workers on this host, in
// the current directory.
type Options struct {
	Size      int64 // of the whole input, in bytes
	Data      gensort.Kind
	Workers   int
	Trials    int                  // of each configuration
	Transport netshuffle.Transport // AutoTransport by default
	Compress  netshuffle.Compression

	// Hosts are reached by ssh, and by default get a worker each.
	Hosts []string
	// Kube, unless nil, starts each worker in a pod.
	Kube *Kube
	// RemoteBinaries are files with your program, built for hosts of another system or architecture.
	RemoteBinaries []string
	// Dirs are the directories to work in on each host, one for each disk. They must exist. Each host expands a
	// pattern such as "/mnt/nvme*".
	Dirs []string
	// Memory, in bytes, and Threads are each worker's. By default they follow its host.
	Memory  int64
	Threads int

	// Trials are cold by default, or warm where the file system cannot be cold. Warm lets them use the page cache.
	// With Cold, as with Rules, Run returns an error beside its result if a trial did not meet the condition.
	Cold, Warm bool

	// These are the flags of the same names.
	NoSync, Rules, NoProbe     bool
	Slurm, LocalInput, Keep    bool
	Networks, Tmp              []string
	PricePerHour               float64
	JoinTimeout, WorkerTimeout time.Duration
	StallTimeout               time.Duration

	// Store is an s3://BUCKET/PREFIX for the input and the output, so that Dirs hold only runs. It needs the program to
	// import package s3. RequestPrices, for the cost under Rules, are by default those of S3 Standard in US dollars.
	Store         string
	RequestPrices *RequestPrices

	// Inputs is existing data to sort instead of generated records: on shared storage or, with LocalInput, each
	// host's own.
	Inputs []string
	// Raw sorts Inputs even if they look like text of another width or like a known format.
	Raw bool
	// Records are like gensort's unless these say otherwise. They are as in extsort.Options.
	RecordSize, KeySize, KeyOffset int
	Key                            string

	// Warmup is how many trials of each configuration run first, and are discarded.
	Warmup int
	// Within, if set, searches for the most data that sorts in that time, starting from Size.
	Within time.Duration
	// Duration, if set, repeats the trials for that long.
	Duration time.Duration
	// PowerCommand is a shell command that prints the whole system's watts, a line for each reading.
	PowerCommand string

	// Sorter, if set, is timed in place of dsort. Sweep.Sorter has further ones, which take turns with it.
	Sorter Sorter

	// Sweep has further values to try.
	Sweep Sweep

	// Progress, if set, gets progress and warnings.
	Progress io.Writer
	// AfterTrial, if set, gets each trial as a result of its own, before the next one starts.
	AfterTrial func(Result)
}

// RequestPrices is what a thousand requests to an object store cost.
type RequestPrices struct{ Gets, Puts float64 }

func (o *Options) requestPrices() resultfile.RequestPrices {
	if o.RequestPrices == nil {
		return resultfile.ListPrices
	}
	return resultfile.RequestPrices(*o.RequestPrices)
}

// Sweep lists values for the Options of the same names. Every combination of values is a configuration to try.
// Configurations that make the same job run only once.
type Sweep struct {
	Size                []int64
	Data                []gensort.Kind
	Workers             []int
	Transport           []netshuffle.Transport
	Compress            []netshuffle.Compression
	Memory              []int64
	Threads, RecordSize []int
	Sorter              []Sorter
}

// lengths returns how many values each setting has.
func (s Sweep) lengths() []int {
	return []int{
		len(s.Size), len(s.Data), len(s.Workers), len(s.Transport), len(s.Compress), len(s.Memory), len(s.Threads),
		len(s.RecordSize), len(s.Sorter),
	}
}

// given returns the sweep with the options' single values in it, and no defaults.
func (o *Options) given() Sweep {
	return Sweep{
		Size: withValue(o.Size, o.Sweep.Size), Data: withValue(o.Data, o.Sweep.Data),
		Workers: withValue(o.Workers, o.Sweep.Workers), Transport: withValue(o.Transport, o.Sweep.Transport),
		Compress: withValue(o.Compress, o.Sweep.Compress), Memory: withValue(o.Memory, o.Sweep.Memory),
		Threads: withValue(o.Threads, o.Sweep.Threads), RecordSize: withValue(o.RecordSize, o.Sweep.RecordSize),
		Sorter: withValue(o.Sorter, o.Sweep.Sorter),
	}
}

func withValue[T comparable](value T, list []T) []T {
	var unset T
	if value == unset {
		return slices.Clone(list)
	}
	return append([]T{value}, list...)
}

func (o *Options) isShared() bool { return o.Store != "" || len(o.Inputs) > 0 && !o.LocalInput }

func (o *Options) usesStore() bool {
	return o.Store != "" || slices.ContainsFunc(o.Inputs, location.IsObject)
}

// layouts returns one for each record size.
func (o *Options) layouts() (all []record.Layout, _ error) {
	for _, size := range listOr(o.Sweep.RecordSize, gensort.RecordSize) {
		layout, err := record.FromOptions(size, o.KeySize, o.KeyOffset, o.Key)
		if size < 1 {
			return nil, fmt.Errorf("record size %d is not between 1 and %d", size, record.MaxSize)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, layout)
	}
	return all, nil
}

func (o *Options) site() cluster.Site {
	s := cluster.Site{
		Hosts: o.Hosts, Slurm: o.Slurm, Kube: o.pods(), RemoteBinaries: o.RemoteBinaries,
		// Probes and generating must fit every trial's budget.
		Memory: slices.Min(listOr(o.Sweep.Memory, 0)), Threads: slices.Min(listOr(o.Sweep.Threads, 0)),
		JoinTimeout: o.JoinTimeout, WorkerTimeout: o.WorkerTimeout, StallTimeout: o.StallTimeout,
		ByNode: true, UsesStore: o.usesStore(),
		Paths: call.Paths{
			Dirs: o.Dirs, DirsAreDisks: true, DirFlag: "--dir", Tmp: o.Tmp, Inputs: o.Inputs,
			Networks: o.Networks,
		},
	}
	s.InputAdvice = "with --local-input every host needs data of its own at --input"
	if o.isShared() {
		s.InputAdvice = "--input must be at the same path on every host, or each host's own with --local-input"
		// On a cluster, the directories are then on a file server, which is no place for runs.
		s.SystemTmp = !s.IsLocal() && o.Store == ""
	}
	return s
}

// withDefaults puts every value to try into Sweep. Only a cluster's default number of workers is left for later.
func (o Options) withDefaults() Options {
	s, compress := o.given(), netshuffle.Auto
	if o.Rules {
		compress = netshuffle.None
		o.Cold = true
	}
	o.Dirs = o.dirs()
	o.Trials = max(o.Trials, 1)
	o.Sweep = Sweep{
		Size: listOr(s.Size, defaultSize), Data: listOr(s.Data, gensort.Binary), Workers: listOr(s.Workers),
		Transport: listOr(s.Transport, AutoTransport), Compress: listOr(s.Compress, compress),
		Memory: listOr(s.Memory, 0), Threads: listOr(s.Threads, 0),
		RecordSize: listOr(s.RecordSize, gensort.RecordSize), Sorter: named(s.Sorter),
	}
	if site := o.site(); site.IsLocal() {
		o.Sweep.Workers = listOr(s.Workers, defaultLocalWorkers)
	} else if o.Kube != nil {
		o.Sweep.Workers = listOr(s.Workers, kube.DefaultPods)
	}
	if len(o.Inputs) > 0 {
		o.Sweep.Size = []int64{0}
		o.Sweep.Data = []gensort.Kind{existingData}
	}
	return o
}

// listOr returns a list without its repeats, or the default if it is empty.
func listOr[T comparable](list []T, otherwise ...T) (distinct []T) {
	if len(list) == 0 {
		return otherwise
	}
	for _, value := range list {
		if !slices.Contains(distinct, value) {
			distinct = append(distinct, value)
		}
	}
	return distinct
}
