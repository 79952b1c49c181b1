package mapreduce

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/jobs/mrjob"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/launch/agent"
)

// MaxKey and MaxValue are the most bytes in one key and in one value. A longer one fails the job.
const (
	MaxKey   = 1 << 20
	MaxValue = 1 << 20
)

// Binary is the [Job.Encoding] of input that need not be text. Lines and Words then take its bytes unchecked.
const Binary = text.Binary

// Job is a MapReduce job. Name, Map and one of Reduce and ReduceTo are required.
type Job struct {
	// Name appears in reports. A worker joins only a master whose job has the same.
	Name string

	// Map is called once for each split of the input. It may not call emit from two goroutines at once,
	// or after it has returned.
	Map func(in *Input, emit func(key, value []byte)) error

	// Combine shrinks what one call of Map emits, before that is stored and sent. It returns a value that
	// stands for two of one key: sum, and the later value. It may overwrite sum and append to it.
	// Reduce must give the same result however many of the values were combined.
	Combine func(sum, value []byte) []byte

	// Reduce is called once for each key, in byte order within each output file, and writes that key's
	// part of the file. Values come in the order of the input and are not held in memory, so there may
	// be any number, but each is yielded only once. A failed write fails the task, checked or not.
	Reduce func(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error

	// WholeFiles makes each file one split. Otherwise large files are cut at line ends.
	WholeFiles bool

	// ReduceTo is Reduce for a job that counts as it reduces: its [Output] has counters too.
	ReduceTo func(key []byte, values iter.Seq[[]byte], out *Output) error

	// Partition returns the number of a key's output file, from 0 to reducers-1; any other fails the job. It must
	// give the same answer in every call and process. Without it or TotalOrder, the key's hash chooses.
	Partition func(key []byte, reducers int) int

	// TotalOrder gives each output file a range of keys, and pads the numbers in their names with zeros, so that name
	// order is key order. To make the files even, Map is first called on a sample of the input. It is the default of
	// the flag --total-order.
	TotalOrder bool

	// Flags are the job's own, which [Main] adds to the command line. It parses them on the master, and sets them
	// in each worker before any other function is called there. [Run] leaves them as they are.
	Flags *flag.FlagSet

	// Finish is called once, in the process that started the job, when every task has succeeded. It gets the total
	// of each [Counter]. An error fails the job, which then leaves no output.
	Finish func(counters map[string]int64) error

	// Encoding is that of the text which Lines and Words read: an IANA name such as "ISO-8859-1", a usual alias such as
	// "cp1252", or [Binary]. Empty means UTF-8. It is the default of the flag --encoding.
	Encoding string
}

// Input is a split: some whole lines of a file, or all of it. Read it by one of Lines, Words and Read.
// A failure to read it fails the task, so the iterators need no check for errors.
type Input struct{ split *mrjob.Input }

// Name returns the path of the file, as it was given on the command line or found in a directory there.
func (in *Input) Name() string { return in.split.Name }

// Lines yields the lines without their LF or CRLF. They are converted to UTF-8 from the encoding that a byte order
// mark names, or else from [Job.Encoding]. The mark is dropped. A file whose name ends in .gz or .zst is decompressed
// first. Bytes that are not valid in the encoding fail the job, and so does a NUL, unless the encoding is [Binary].
// A line must fit in memory: 1 MiB always does.
func (in *Input) Lines() iter.Seq[[]byte] { return clipped(in.split.Lines()) }

// Words yields the words of the text that Lines would yield, in NFC, however long its lines are. A word is a
// letter and all the letters, combining marks and invisible format characters that follow it, up to MaxKey bytes.
// Those that only guide the layout, such as soft hyphens, are left out of it; zero-width joiners stay.
func (in *Input) Words() iter.Seq[[]byte] { return clipped(in.split.Words()) }

// clipped lets a job append to a piece of text without overwriting the next.
func clipped(pieces iter.Seq[[]byte]) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		pieces(func(piece []byte) bool { return yield(slices.Clip(piece)) })
	}
}

// Read reads the split's bytes as they are in the file.
func (in *Input) Read(p []byte) (n int, err error) { return in.split.Read(p) }

// Main runs the job as the command line says, and exits: with 0 on success, 1 on failure and 2 on bad usage.
// Every worker is another run of the program, so whatever main does before it calls Main happens in each.
func Main(job Job) {
	agent.ServeIfAgent(&agent.Extension{})
	program := filepath.Base(os.Args[0])
	root, err := job.command(program)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", program, err)
		os.Exit(1)
	}
	os.Exit(cli.Execute(root, os.Args[1:]))
}

func (j Job) command(program string) (*cobra.Command, error) {
	inner, err := j.inner()
	if err != nil {
		return nil, err
	}
	inner.Flags = mrjob.NewFlags(cmp.Or(j.Flags, new(flag.FlagSet)))
	root := cli.MapReduceCommand(inner, program, "Run the MapReduce job "+j.Name)
	root.Use = program + " INPUT... -o DIR"
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(cli.WorkerCommand(inner.Kind()))
	cli.ProfileFlags(root)
	return root, cli.AddJobFlags(root, inner.Flags)
}

func (j Job) inner() (mrjob.Job, error) {
	switch {
	case j.Name == "" || j.Map == nil || j.Reduce == nil && j.ReduceTo == nil:
		return mrjob.Job{}, errors.New("the job needs a Name, a Map and a Reduce")
	case j.Reduce != nil && j.ReduceTo != nil:
		return mrjob.Job{}, errors.New("the job has both Reduce and ReduceTo; keep one")
	case j.Partition != nil && j.TotalOrder:
		return mrjob.Job{}, errors.New("the job has both Partition and TotalOrder; keep one")
	}
	encoding, err := text.ParseEncoding(j.Encoding)
	if err != nil {
		return mrjob.Job{}, err
	}
	return mrjob.Job{
		Name: j.Name, WholeFiles: j.WholeFiles, Combine: j.Combine, Encoding: encoding,
		Map:       func(in *mrjob.Input, emit func(key, value []byte)) error { return j.Map(&Input{in}, emit) },
		NewReduce: j.newReduce, Partition: j.Partition, TotalOrder: j.TotalOrder, Finish: j.Finish,
	}, nil
}

func (j Job) newReduce(_ []string, counters *mrjob.Counters) mrjob.Reduce {
	if j.Reduce != nil {
		return j.Reduce
	}
	output := &Output{counters: counters}
	return func(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
		output.Writer = out
		return j.ReduceTo(key, values, output)
	}
}
