package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/progress/live"
	"github.com/dsort/dsort/internal/validation"
)

type validateFlags struct {
	layout                       record.Layout
	ignoreCase, quiet, summaries bool
	raw                          bool
	threads                      int
	output                       string
	wantRecords                  *uint64
	wantChecksum                 *validation.ExpectedChecksum
	json                         string
	hosts                        onHosts
}

func validateCommand() *cobra.Command {
	var v validateFlags
	cmd := v.command()
	cmd.Flags().Var(flagvalue.Path(&v.json).Local(), "json", "also write the findings to `FILE`; - is stdout")
	v.hosts.addFlags(cmd.Flags())
	cmd.Long += "\nWith --hosts, --slurm or --kube, each host reads its own files, and all files are ordered by name."
	cmd.Example += "\n  dsort validate --hosts 'node[01-40]' '/mnt/nvme*/out'"
	return cmd
}

// command returns the command as the valsort link has it.
func (v *validateFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [flags] PATH...",
		Short: "Check that records are in order, as valsort does",
		Long: "Reads files, directories and - (standard input) as one sequence of records, and reports on standard\n" +
			"error their count, their checksum and whether they are in order. Partitions are read in number order.",
		Example: "  dsort validate sorted\n  dsort validate --records 10000000 --checksum 4c4e32cca7d315 out1 out2",
		Args:    cli.Arguments(1, math.MaxInt),
		RunE:    v.run,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&v.ignoreCase, "ignore-case", "i", false, "compare A-Z in keys as a-z")
	flags.BoolVarP(&v.quiet, "quiet", "q", false, "print errors only")
	flags.BoolVarP(&v.summaries, "summaries", "s", false, "read summaries, made by -o, in place of records")
	flags.IntVarP(&v.threads, "threads", "t", 0, "check on at most `N` threads (default: the usable cores)")
	flags.VarP(flagvalue.Path(&v.output), "output", "o", "also write a summary to the file `SUMMARY`")
	flags.Func("records", "fail unless there are `N` records", func(text string) error {
		count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if err != nil {
			return errors.New("write a plain number, like 1000000")
		}
		v.wantRecords = &count
		return nil
	})
	flags.Func("checksum", "fail unless the checksum is `HEX`, or Hadoop's decimal", func(text string) (err error) {
		v.wantChecksum, err = validation.ParseChecksum(text)
		return err
	})
	cli.LayoutFlags(flags, &v.layout)
	cli.RawFlag(flags, &v.raw)
	return cmd
}

func (v *validateFlags) run(cmd *cobra.Command, args []string) error {
	if err := v.check(cmd); err != nil {
		return err
	}
	onHosts, err := v.hosts.find(cmd, v.threads, args)
	switch {
	case err != nil:
		return err
	case onHosts && v.summaries:
		return cli.Usagef("-s joins summaries on this host; drop it, or --hosts, --slurm and --kube")
	case v.hosts.DryRun:
		return cli.PrintManifests(cmd, v.hosts.site, v.hosts.pods)
	}
	if err := v.checkJSON(cmd, args); err != nil {
		return err
	}
	read := v.readHere
	if onHosts {
		read = v.readOnHosts
	}
	found, err := read(cmd, args)
	if err != nil {
		return errors.Join(err, v.writeJSON(cmd, failedFindings(err)))
	}
	isValsort := !cmd.HasParent()
	if found.Summary.Records == 0 && isValsort && v.output == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "there must be at least one record to be validated")
		return &cli.ExitError{Code: 1}
	}
	mismatch := v.mismatch(found, isValsort)
	_, err = io.WriteString(v.report(cmd), valsortReport(found.Summary, mismatch == nil))
	if err := errors.Join(err, v.writeJSON(cmd, findingsOf(found, mismatch))); err != nil {
		return err
	}
	if onHosts && found.Unordered != nil {
		mismatch = errors.Join(fmt.Errorf("%v is the first that is out of order", found.Unordered), mismatch)
	}
	if mismatch != nil || !found.Summary.Sorted() {
		return &cli.ExitError{Code: 1, Err: mismatch}
	}
	return nil
}

// report returns where everything but errors is printed.
func (v *validateFlags) report(cmd *cobra.Command) io.Writer {
	if v.quiet {
		return io.Discard
	}
	return cmd.ErrOrStderr()
}

func (v *validateFlags) format() gensort.Format {
	format := gensort.Format{IgnoreCase: v.ignoreCase}
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = v.layout.Options()
	return format
}

func (v *validateFlags) readHere(cmd *cobra.Command, args []string) (found validation.Result, _ error) {
	isValsort := !cmd.HasParent()
	v.raw = v.raw || isValsort // the original takes any bytes as records
	sequence, err := v.list(cmd, args)
	if err != nil {
		return found, err
	}
	found.Files = sequence.Len()
	// The original is given one partition at a time, and says nothing of the others.
	if !isValsort || sequence.Len() != 1 {
		found.Skipped = sequence.Skipped
		found.Partial = sequence.Partial
		found.Gap = sequence.Gap
	}
	v.noteListing(cmd, &found)
	// A summary holds two of the records, so it is no more open than they are.
	err = v.withSummaryFile(cmd.Context(), sequence.Audience, func() (_ gensort.Summary, err error) {
		found.Summary, err = v.summarise(cmd.Context(), sequence, v.report(cmd))
		return found.Summary, err
	})
	if err == nil && !v.summaries && !found.Summary.Sorted() {
		found.Unordered = sequence.PlaceOf(found.Summary.FirstUnordered, int64(v.layout.Size))
	}
	return found, err
}

func (v *validateFlags) readOnHosts(cmd *cobra.Command, paths []string) (found validation.Result, _ error) {
	if err := v.checkSummaryFile(cmd, paths); err != nil {
		return found, err
	}
	request := validation.Request{
		Paths: func(int) []string { return paths }, Format: v.format(), Raw: v.raw, Threads: v.threads,
		Listed: func(bytes int64) { v.hosts.showProgress(v.report(cmd), "validate", bytes) },
	}
	// Other hosts have other users, so nobody else is known to have the right to read the records.
	owner := disk.Audience{Denied: fs.ModePerm &^ disk.PrivateDir}
	err := v.withSummaryFile(cmd.Context(), owner, func() (gensort.Summary, error) {
		err := v.hosts.run(cmd, func(agents *cluster.Cluster) (err error) {
			found, err = validation.OnCluster(cmd.Context(), agents, request)
			return err
		})
		return found.Summary, err
	})
	if err == nil {
		v.noteListing(cmd, &found)
	}
	return found, err
}

// noteListing says what the files lack, and forgives partitions that start late where they are expected to.
func (v *validateFlags) noteListing(cmd *cobra.Command, found *validation.Result) {
	if found.Skipped > 0 {
		fmt.Fprintf(v.report(cmd), "%s: dot files and markers skipped: %d\n", cmd.Root().Name(), found.Skipped)
	}
	if found.Gap != nil && v.wantRecords == nil && v.wantChecksum == nil {
		fmt.Fprintf(v.report(cmd), "%s: warning: %v\n", cmd.Root().Name(), found.Gap)
	}
	// A summary is joined with the other hosts' summaries later, and --records says how much the user expects.
	if found.Partial != nil && (v.output != "" || v.wantRecords != nil) {
		fmt.Fprintf(v.report(cmd), "%s: warning: %v\n", cmd.Root().Name(), found.Partial)
		found.Partial = nil
	}
}

func (v *validateFlags) check(cmd *cobra.Command) error {
	switch err := v.layout.Check(); {
	case err != nil:
		return cli.Usagef("%w", err)
	case v.ignoreCase && v.layout.Key != "":
		return cli.Usagef("-i does not go with --key; give the key with --key-size and --key-offset, or drop -i")
	case cmd.Flags().Changed("output") && (v.output == "" || v.output != "-" && v.output[0] == '-'):
		return cli.Usagef("-o needs the name of a file, not %q", v.output)
	case (v.summaries || v.output != "") && v.layout.Size != gensort.RecordSize:
		return cli.Usagef("summary files hold records of %d bytes, so -o and -s do not go with --record-size %d",
			gensort.RecordSize, v.layout.Size)
	}
	return nil
}

// list returns what the arguments name.
func (v *validateFlags) list(cmd *cobra.Command, args []string) (sequence validation.Sequence, err error) {
	paths := make([]string, len(args))
	for i, arg := range args {
		if paths[i], err = dropFileOptions(arg); err != nil {
			return sequence, err
		}
		if stream.IsStdin(paths[i]) && slices.ContainsFunc(paths[:i], stream.IsStdin) {
			return sequence, cli.Usagef("standard input can be read only once; name it once")
		}
	}
	if sequence, err = validation.List(disk.FS{}.Until(cmd.Context()), paths); err != nil {
		return sequence, err
	}
	return sequence, v.checkSummaryFile(cmd, paths)
}

// checkSummaryFile refuses a summary file that would replace one of the inputs or another kind of file, or be read as
// an input the next time.
func (v *validateFlags) checkSummaryFile(cmd *cobra.Command, paths []string) error {
	if v.output == "" {
		return nil
	}
	if summary := stream.Path(v.output); !stream.IsSpecialFile(summary) {
		if err := sidefile.CheckSparesInputs(summary, paths); err != nil {
			return err
		}
	}
	return summaryFile.CheckReplace(cmd.Context(), cmd.Flags(), v.output)
}

var summaryFile = sidefile.Format{Name: "a summary", Is: func(content *io.SectionReader) (bool, error) {
	data, err := io.ReadAll(io.LimitReader(content, gensort.SummarySize+1))
	return new(gensort.Summary).UnmarshalBinary(data) == nil, err
}}

// withSummaryFile calls read, and writes its summary if -o asks for that. It first checks that the file can be written.
func (v *validateFlags) withSummaryFile(
	ctx context.Context, audience disk.Audience, read func() (gensort.Summary, error),
) error {
	draft := output.DraftOptions{Replace: true, SpareReadOnly: true, Size: gensort.SummarySize, Audience: audience}
	if v.output != "" && !stream.IsOutput(v.output) {
		if err := sidefile.CheckWritable(v.output, draft); err != nil {
			return err
		}
	}
	summary, err := read()
	if err != nil || v.output == "" {
		return err
	}
	data, err := summary.MarshalBinary()
	if err != nil {
		return err
	}
	return sidefile.Write(ctx, v.output, data, draft)
}

func (v *validateFlags) summarise(
	ctx context.Context, s validation.Sequence, terminal io.Writer,
) (gensort.Summary, error) {
	bar := live.NewBar(terminal, "validate", s.Bytes())
	defer bar.Close()
	opts := gensort.ValidateOptions{Threads: v.threads, Progress: bar.Add, Format: v.format(), Raw: v.raw}
	return parallel.UnlessCancelled(ctx, func() (gensort.Summary, error) {
		if v.summaries {
			return s.JoinSummaries(opts.Format)
		}
		return s.Validate(ctx, opts)
	})
}

// mismatch returns an error if the records, whatever their order, are not all of those that the user expects.
func (v *validateFlags) mismatch(found validation.Result, isValsort bool) error {
	switch s := found.Summary; {
	case found.Partial != nil:
		return fmt.Errorf("%w; name every directory of the job's output, "+
			"or give -o or --records to validate only this part", found.Partial)
	case s.Records == 0 && v.wantRecords == nil && !isValsort:
		// A pipeline whose first command has failed gives no records, and no records are always in order.
		return errors.New("there are no records; if that is expected, give --records 0")
	case v.wantRecords != nil && *v.wantRecords != uint64(s.Records):
		return fmt.Errorf("there are %d records, but --records expects %d", s.Records, *v.wantRecords)
	case v.wantChecksum != nil:
		return v.wantChecksum.Check(s.Checksum)
	}
	return nil
}

// valsortReport returns the report in valsort's words, which scripts look for. Unexpected data is never a SUCCESS.
func valsortReport(s gensort.Summary, expected bool) string {
	totals := fmt.Sprintf("Records: %d\nChecksum: %v\n", s.Records, s.Checksum)
	if !s.Sorted() {
		return fmt.Sprintf("First unordered record is record %d\n%sERROR - there are %d unordered records\n",
			s.FirstUnordered, totals, s.Unordered)
	}
	totals += fmt.Sprintf("Duplicate keys: %d\n", s.Duplicates)
	if !expected {
		return totals
	}
	return totals + "SUCCESS - all records are in order\n"
}
