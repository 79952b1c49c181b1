package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/bench/internal/contest"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/netshuffle"
)

// maxTrials bounds the trials of a whole sweep. It is far above real use.
const maxTrials = 100_000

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
		o.checkStore, o.checkSorters,
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return o.checkEveryHostWorks(len(o.Hosts))
}

// checkForAccept also refuses what would let a test pass without its evidence.
func (o Options) checkForAccept() error {
	switch {
	case o.Warm || o.NoSync || o.NoProbe || o.Keep || o.Within > 0 || o.Store != "" || len(o.Inputs) > 0:
		return errors.New("an acceptance probes the hosts and sorts generated data on their disks; drop --warm, " +
			"--no-sync, --no-probe, --keep, --minute, --store and --input")
	case len(o.given().Sorter) > 0:
		return errors.New("an acceptance sorts with dsort itself; drop --sorter")
	case slices.Max(o.given().lengths()) > 1:
		return errors.New("an acceptance takes one value of each setting; drop the lists")
	}
	return o.check()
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
	case slices.ContainsFunc(s.Size, func(size int64) bool { return size < 0 || size > contest.MaxSize }):
		return errors.New("--size is not between 0B and 1EB")
	case !(o.PricePerHour >= 0) || math.IsInf(o.PricePerHour, 0):
		return fmt.Errorf("--price-per-hour %v is not a price; write it like 12.5", o.PricePerHour)
	}
	return errors.Join(checkAmong(s.Data, gensort.AllKinds()), checkAmong(s.Transport, shufflenet.Transports()),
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
		return errors.New("--duration and --minute need a time above zero")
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

func (o *Options) checkStore() error {
	switch {
	case o.Store == "":
		return nil
	case !location.IsObject(o.Store):
		return fmt.Errorf("--store %s is not in a store; write it like s3://bucket/prefix", o.Store)
	case o.LocalInput:
		return errors.New("--store is shared by all hosts; drop it, or --local-input")
	}
	return location.CheckOutputPath(o.Store)
}

func (o *Options) checkKeep() error {
	if !o.Keep || o.Kube == nil || o.Store != "" {
		return nil
	}
	if i := slices.IndexFunc(o.dirs(), o.pods().GoesWithPod); i >= 0 {
		return fmt.Errorf("--keep cannot keep %s, which goes with its pod; work in a hostPath or a claim", o.dirs()[i])
	}
	return nil
}
