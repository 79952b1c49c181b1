package validation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/launch/call"
)

// The summaries of one round of files take at most roundBytes. Each has two records, and summaryBytes besides.
const roundBytes, summaryBytes = 128 << 20, 160

// Request says what to validate on a cluster.
type Request struct {
	// Paths returns an agent's files, directories, patterns and prefixes.
	Paths func(agent int) []string
	// MayLack takes a path that a host does not have for an empty directory.
	MayLack bool
	// These are as in gensort.ValidateOptions. Threads is for each agent.
	Format  gensort.Format
	Raw     bool
	Threads int
	// Listed, unless nil, is told the size of all the files before any is read.
	Listed func(bytes int64)
}

// Result is what a cluster's files hold.
type Result struct {
	Summary gensort.Summary
	Files   int
	// Skipped is the most dot files and markers that any one host has left out.
	Skipped int
	// Partial is set if the first partitions of a result are missing, and says so.
	Partial error
	// Gap is as in Sequence.
	Gap error
	// Unordered is the first record that is out of order, if there is one.
	Unordered *Place
}

// Place is a record in a file. Records count from 0, and the host is empty if all runs on this one.
type Place struct {
	Host   string `json:"host,omitempty"`
	File   string `json:"file"`
	Record int64  `json:"record"`
}

func (p Place) String() string { return fmt.Sprintf("%s: record %d", onHost(p.Host, p.File), p.Record) }

func onHost(host, path string) string {
	if host == "" {
		return path
	}
	return host + ": " + path
}

// RecordError says that a file ends in the middle of a record.
type RecordError struct {
	Place
	Err error
}

func (e *RecordError) Error() string { return fmt.Sprintf("%v is cut short: %v", e.Place, e.Err) }
func (e *RecordError) Unwrap() error { return e.Err }

// OnCluster validates the files of all agents as one sequence, in order of their names below the given directories.
// A file that several agents see is read by one of them. Only a summary of each file comes to this process.
// Records that are out of order are not an error. The agents must have Handlers.
func OnCluster(ctx context.Context, team call.Team, r Request) (Result, error) {
	v := &clusterValidation{Request: r, team: team, hosts: team.Names()}
	v.recordSize = int64(cmp.Or(r.Format.RecordSize, gensort.RecordSize))
	v.result.Summary.Format = r.Format
	files, err := v.list(ctx)
	if err != nil {
		return v.result, err
	}
	if err := v.checkSizes(ctx, files); err != nil {
		return v.result, err
	}
	for round := range slices.Chunk(files, int(roundBytes/(summaryBytes+2*v.recordSize))) {
		if err := v.read(ctx, round); err != nil {
			return v.result, err
		}
	}
	return v.result, nil
}

type clusterValidation struct {
	Request
	team       call.Team
	hosts      []string
	recordSize int64
	result     Result
}

func (v *clusterValidation) place(file *clusterFile, record int64) Place {
	return Place{v.hosts[file.reader.agent], file.reader.path, record}
}

func (v *clusterValidation) pathOf(file *clusterFile) string {
	return onHost(v.hosts[file.reader.agent], file.reader.path)
}

// list returns the files in the order of the sequence.
func (v *clusterValidation) list(ctx context.Context) ([]*clusterFile, error) {
	listings := make([]hostListing, len(v.hosts))
	err := v.team.EachAgent(ctx, func(ctx context.Context, i int, a call.Caller) (err error) {
		listings[i], err = listFiles.Call(ctx, a, listRequest{v.Paths(i), v.MayLack})
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, listing := range listings {
		v.result.Skipped = max(v.result.Skipped, listing.Skipped)
	}
	files := assignFiles(listings)
	v.result.Files = len(files)
	v.result.Gap = findGap(files, v.pathOf)
	v.result.Partial, err = orderPartitions(files, v.pathOf)
	if err == nil && v.Listed != nil {
		var total int64
		for _, file := range files {
			total += file.look.Size
		}
		v.Listed(total)
	}
	return files, err
}

// checkSizes refuses the first file that does not hold whole records. Its host says what the file looks like instead.
func (v *clusterValidation) checkSizes(ctx context.Context, files []*clusterFile) error {
	i := slices.IndexFunc(files, func(f *clusterFile) bool { return f.look.Size%v.recordSize != 0 })
	if i < 0 {
		return nil
	}
	reader := files[i].reader
	var refusal error
	err := v.team.EachAgent(ctx, func(ctx context.Context, agent int, a call.Caller) error {
		if agent != reader.agent {
			return nil
		}
		err := summariseFiles.Do(ctx, a, v.request([]string{reader.path}))
		if call.IsReported(err) {
			refusal = &RecordError{v.place(files[i], files[i].look.Size/v.recordSize), err}
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return refusal
}

func (v *clusterValidation) request(paths []string) summariseRequest {
	return summariseRequest{Paths: paths, Format: v.Format, Raw: v.Raw, Threads: v.Threads}
}

// read adds the next files of the sequence to the result.
func (v *clusterValidation) read(ctx context.Context, files []*clusterFile) error {
	paths := make([][]string, len(v.hosts))
	for _, file := range files {
		paths[file.reader.agent] = append(paths[file.reader.agent], file.reader.path)
	}
	summaries := make([][]fileSummary, len(paths))
	err := v.team.EachAgent(ctx, func(ctx context.Context, i int, a call.Caller) (err error) {
		summaries[i], err = summariseFiles.Call(ctx, a, v.request(paths[i]))
		return err
	})
	for i := 0; i < len(files) && err == nil; i++ {
		agent := files[i].reader.agent
		err = v.add(files[i], gensort.Summary(summaries[agent][0]))
		summaries[agent] = summaries[agent][1:]
	}
	return err
}

func (v *clusterValidation) add(file *clusterFile, summary gensort.Summary) error {
	if summary.Records*v.recordSize != file.look.Size {
		return &input.ChangedError{Path: v.pathOf(file)}
	}
	total := &v.result.Summary
	before := total.Records
	if err := total.Append(summary); err != nil {
		return err
	}
	if !total.Sorted() && v.result.Unordered == nil {
		v.result.Unordered = new(v.place(file, total.FirstUnordered-before))
	}
	return nil
}
