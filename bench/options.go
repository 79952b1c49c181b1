package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/netshuffle"
)

const (
	defaultSize         = 1_000_000_000
	defaultLocalWorkers = 2

	// The limits are far above real use.
	maxSize   = 1e18
	maxTrials = 100_000 // in all
)

// Options describes a benchmark. The zero value sorts 1 GB once, cold, on two workers on this host, in
// the current directory.
type Options struct {
	Size      int64 // of the whole input, in bytes
	Data      gensort.Kind
	Workers   int
	Trials    int // of each combination
	Transport netshuffle.Transport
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
	Network                    string
	Networks                   []string // further networks to use at once
	Tmp                        []string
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

	// Warmup is how many trials of each combination run first, and are discarded.
	Warmup int
	// Within, if set, searches for the most data that sorts in that time, starting from Size.
	Within time.Duration
	// Duration, if set, repeats the trials for that long.
	Duration time.Duration
	// PowerCommand is a shell command that prints the whole system's watts, a line for each reading.
	PowerCommand string

	// Sweep has further values to try.
	Sweep Sweep

	// Progress, if set, gets progress and warnings.
	Progress io.Writer
	// AfterTrial, if set, gets each trial as a result of its own, before the next one starts.
	AfterTrial func(Result)
}

// Sweep lists values for the Options of the same names. Every combination of them is tried, but those that are
// the same job only once.
type Sweep struct {
	Size                []int64
	Data                []gensort.Kind
	Workers             []int
	Transport           []netshuffle.Transport
	Compress            []netshuffle.Compression
	Memory              []int64
	Threads, RecordSize []int
}

// lengths returns how many values each setting has.
func (s Sweep) lengths() []int {
	return []int{
		len(s.Size), len(s.Data), len(s.Workers), len(s.Transport), len(s.Compress), len(s.Memory), len(s.Threads),
		len(s.RecordSize),
	}
}

// given returns the sweep with the options' single values in it, and no defaults.
func (o *Options) given() Sweep {
	return Sweep{
		Size: withValue(o.Size, o.Sweep.Size), Data: withValue(o.Data, o.Sweep.Data),
		Workers: withValue(o.Workers, o.Sweep.Workers), Transport: withValue(o.Transport, o.Sweep.Transport),
		Compress: withValue(o.Compress, o.Sweep.Compress), Memory: withValue(o.Memory, o.Sweep.Memory),
		Threads: withValue(o.Threads, o.Sweep.Threads), RecordSize: withValue(o.RecordSize, o.Sweep.RecordSize),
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

func (o *Options) site() launch.Site {
	s := launch.Site{
		Hosts: o.Hosts, Slurm: o.Slurm, Kube: o.pods(), RemoteBinaries: o.RemoteBinaries,
		// Probes and generating must fit every trial's budget.
		Memory: slices.Min(listOr(o.Sweep.Memory, 0)), Threads: slices.Min(listOr(o.Sweep.Threads, 0)),
		JoinTimeout: o.JoinTimeout, WorkerTimeout: o.WorkerTimeout, StallTimeout: o.StallTimeout,
		ByNode: true, UsesStore: o.usesStore(),
		Paths: launch.Paths{
			Dirs: o.Dirs, DirsAreDisks: true, DirFlag: "--dir", Tmp: o.Tmp, Inputs: o.Inputs,
			Networks: withValue(o.Network, o.Networks),
		},
	}
	s.InputAdvice = "with --local-input every host needs data of its own at --input"
	if o.isShared() {
		s.InputAdvice = "--input must be at the same path on every host, or each host's own with --local-input"
		// There the directories are on a file server, which is no place for runs.
		s.SystemTmp = !s.IsLocal() && o.Store == ""
	}
	return s
}

// Check refuses options that contradict each other, or that no hosts could run. Run and Probe call it too.
func (o Options) Check() error { return optionNames.Apply(o.check()) }

func (o Options) check() error {
	o.Sweep = o.given()
	site := o.site()
	if err := site.Check(o.Sweep.Workers...); err != nil {
		return err
	}
	checks := []func() error{
		o.checkSchemes, o.checkInput, o.checkLists, o.checkRecords, o.checkRules, o.checkContest, o.checkKeep,
		o.checkStore,
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return o.checkEveryHostWorks(len(o.Hosts))
}

func (o *Options) checkSchemes() error {
	for _, path := range slices.Concat(o.Inputs, o.Dirs, o.Tmp, o.RemoteBinaries, []string{o.Store}) {
		if err := location.CheckScheme(path); err != nil {
			return err
		}
	}
	return nil
}

func (o *Options) checkInput() error {
	switch existing := len(o.Inputs) > 0; {
	case existing && len(o.Sweep.Size)+len(o.Sweep.Data) > 0:
		return errors.New("--input sorts the data that is there; drop --size and --data, which describe generated data")
	case o.LocalInput && slices.ContainsFunc(o.Inputs, location.IsObject):
		return errors.New("all hosts would take the same objects for their own; drop --local-input")
	case !existing && o.LocalInput:
		return errors.New("--local-input needs --input, the path of each host's own data")
	}
	return nil
}

func (o *Options) checkRecords() error {
	layouts, err := o.layouts()
	if err != nil || len(o.Inputs) > 0 {
		return err
	}
	largest := slices.Max(listOr(o.Sweep.Size, defaultSize))
	for _, layout := range layouts {
		for _, size := range o.Sweep.Size {
			if size > 0 && size < int64(layout.Size) {
				return fmt.Errorf("--size %dB holds no record of %d bytes; give the input's size in bytes, like 1GB",
					size, layout.Size)
			}
		}
		for _, kind := range o.Sweep.Data {
			made := gensort.GenerateOptions{Kind: kind, RecordSize: layout.Size, Count: largest / int64(layout.Size)}
			if err := made.Check(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Options) checkEveryHostWorks(hosts int) error {
	if workers := o.Sweep.Workers; o.LocalInput && len(workers) > 0 && slices.Min(workers) < hosts {
		return fmt.Errorf("--workers %d would leave out the input of some of the %d hosts; "+
			"--local-input needs a worker on each", slices.Min(workers), hosts)
	}
	return nil
}

func (o *Options) checkLists() error {
	s, trials := o.Sweep, float64(max(o.Trials, 1))
	for _, values := range s.lengths() {
		trials *= float64(max(values, 1))
	}
	switch {
	case o.Warmup < 0 || o.Warmup > maxTrials:
		return fmt.Errorf("--warmup %d is not between 0 and %d", o.Warmup, maxTrials)
	case o.Trials < 0:
		return fmt.Errorf("--trials %d is less than 1", o.Trials)
	case trials > maxTrials:
		return fmt.Errorf("that makes %.0f trials, and the limit is %d; lower --trials, or shorten the lists",
			trials, maxTrials)
	case slices.ContainsFunc(s.Size, func(size int64) bool { return size < 0 || size > maxSize }):
		return errors.New("--size is not between 0B and 1EB")
	case !(o.PricePerHour >= 0) || math.IsInf(o.PricePerHour, 0):
		return fmt.Errorf("--price-per-hour %v is not a price; write it like 12.5", o.PricePerHour)
	}
	return errors.Join(checkAmong(s.Data, gensort.AllKinds()), checkAmong(s.Transport, netshuffle.AllTransports()),
		checkAmong(s.Compress, netshuffle.AllCompressions()))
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
	case o.Warm && o.Rules:
		return errors.New("--rules needs a cold input; drop --warm or --cold=false, or --rules")
	case o.Warm && o.Cold:
		return errors.New("--warm is the opposite of --cold; drop one of them")
	case !o.Rules:
	case o.NoSync:
		return errors.New("--rules times the output's fsync; drop --no-sync, or --rules")
	case slices.ContainsFunc(o.Sweep.Compress, func(c netshuffle.Compression) bool { return c != netshuffle.None }):
		return errors.New("--rules allows no compression; drop --compress, or --rules")
	}
	return nil
}

func (o *Options) checkContest() error {
	s := o.Sweep
	switch {
	case o.Within < 0 || o.Duration < 0:
		return errors.New("a time is less than zero")
	case o.Duration > 0 && o.Trials > 1:
		return errors.New("--duration decides the number of trials; drop --trials, or --duration")
	case o.Within == 0:
	case o.Duration > 0 || o.Keep || len(o.Inputs) > 0:
		return errors.New("--minute makes inputs of several sizes, and removes them; drop --duration, --input and " +
			"--keep")
	case slices.Max(s.lengths()) > 1:
		return errors.New("--minute searches with one value of each setting; drop the lists")
	}
	return nil
}

// withDefaults puts every value to try into Sweep, but for the default number of workers of a cluster.
func (o Options) withDefaults() Options {
	s, compress := o.given(), netshuffle.Auto
	if o.Rules {
		compress, o.Cold = netshuffle.None, true
	}
	o.Dirs, o.Trials = o.dirs(), max(o.Trials, 1)
	o.Sweep = Sweep{
		Size: listOr(s.Size, defaultSize), Data: listOr(s.Data, gensort.Binary), Workers: listOr(s.Workers),
		Transport: listOr(s.Transport, netshuffle.QUIC), Compress: listOr(s.Compress, compress),
		Memory: listOr(s.Memory, 0), Threads: listOr(s.Threads, 0),
		RecordSize: listOr(s.RecordSize, gensort.RecordSize),
	}
	if site := o.site(); site.IsLocal() {
		o.Sweep.Workers = listOr(s.Workers, defaultLocalWorkers)
	} else if o.Kube != nil {
		o.Sweep.Workers = listOr(s.Workers, launch.DefaultPods)
	}
	if len(o.Inputs) > 0 {
		o.Sweep.Size, o.Sweep.Data = []int64{0}, []gensort.Kind{existingData}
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
