package mrjob

import (
	"bufio"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
)

// Job is a MapReduce job. Package mapreduce has the contracts of its functions.
type Job struct {
	Name       string
	WholeFiles bool
	Map        func(in *Input, emit func(key, value []byte)) error
	Combine    func(sum, value []byte) []byte
	// NewReduce is called once for each attempt at a reduce task, with the names of the job's input files.
	NewReduce func(documents []string, counters *Counters) Reduce

	// The rest is optional. TotalOrder is for the master alone, and excludes Partition.
	Partition  func(key []byte, reducers int) int
	TotalOrder bool
	Encoding   text.Encoding
	Flags      *Flags
	Finish     func(counters map[string]int64) error

	builtIn bool
	// combinesSplits lets Combine join values from different calls of Map.
	combinesSplits bool
}

// Input is one split of one file. Any failure to read it fails the task, whatever Map returns.
type Input struct {
	text.Reader
	Name     string // as the user gave it
	Document int    // the file's place in the job's input
	Counters *Counters
}

// Reduce writes the output for one key.
type Reduce = func(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error

// Kind returns the job as a worker knows it.
func (j Job) Kind() job.Type {
	return job.Type{Name: j.Name, Naming: output.Naming{Prefix: "mr-out-", AnyDigits: true}, Open: j.open}
}

// config is what a worker learns as it joins.
type config struct {
	// BuiltIn tells a user's job from a built-in job of the same name, whose values would mean something else.
	BuiltIn  bool
	Flags    []setting `json:",omitempty"`
	Encoding string    `json:",omitempty"`
}

func (j Job) open(encoded json.RawMessage, site *job.Site) (job.Runner, error) {
	var masters config
	if err := json.Unmarshal(encoded, &masters); err != nil {
		return nil, err
	}
	if masters.BuiltIn != j.builtIn {
		return nil, fmt.Errorf("this program's job %q is not the master's; start the worker from the master's program",
			j.Name)
	}
	if err := j.Flags.adopt(masters.Flags); err != nil {
		return nil, err
	}
	var err error
	if j.Encoding, err = text.ParseEncoding(masters.Encoding); err != nil {
		return nil, err
	}
	return newRunner(j, site), nil
}

// planBody is what all of a job's tasks have in common.
type planBody struct {
	Reducers int
	Cutting  cutting
	// Sampled says that a sample stage comes first, and gives each reducer a range of keys.
	Sampled bool `json:",omitempty"`
	// Digits is the width to which the numbers in the output's names are padded with zeros.
	Digits int `json:",omitempty"`
	// Resumable says that another process may run the map tasks again, and must then prove that its input is the same.
	Resumable bool `json:",omitempty"`
	// NameStarts says where, in each file's absolute path, the name that the user gave it starts.
	NameStarts []int
}
