package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
}

func validateCommand() *cobra.Command {
	var v validateFlags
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
	report := cmd.ErrOrStderr()
	if v.quiet {
		report = io.Discard
	}
	isValsort := !cmd.HasParent()
	v.raw = v.raw || isValsort // the original takes any bytes as records
	sequence, err := v.list(cmd, args)
	if err != nil {
		return err
	}
	// The original is given one partition at a time, and says nothing of the others.
	if isValsort && sequence.Len() == 1 {
		sequence.Skipped = 0
		sequence.Partial = nil
	}
	if sequence.Skipped > 0 {
		fmt.Fprintf(report, "%s: dot files and markers skipped: %d\n", cmd.Root().Name(), sequence.Skipped)
	}
	// A summary is joined with the other hosts' summaries later, and --records says how much the user expects.
	if sequence.Partial != nil && (v.output != "" || v.wantRecords != nil) {
		fmt.Fprintf(report, "%s: warning: %v\n", cmd.Root().Name(), sequence.Partial)
		sequence.Partial = nil
	}
	summary, err := v.summarise(cmd.Context(), sequence, report)
	if err != nil {
		return err
	}
	if summary.Records == 0 && isValsort && v.output == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "there must be at least one record to be validated")
		return &cli.ExitError{Code: 1}
	}
	mismatch := v.mismatch(sequence, summary, isValsort)
	if _, err := io.WriteString(report, valsortReport(summary, mismatch == nil)); err != nil {
		return err
	}
	if mismatch != nil || !summary.Sorted() {
		return &cli.ExitError{Code: 1, Err: mismatch}
	}
	return nil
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

// list returns what the arguments name. It refuses a summary file that would replace one of the inputs or another kind
// of file, or be read as an input the next time.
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
	if sequence, err = validation.List(disk.FS{}.Until(cmd.Context()), paths); err != nil || v.output == "" {
		return sequence, err
	}
	if summary := stream.Path(v.output); !stream.IsSpecialFile(summary) {
		if err := sidefile.CheckSparesInputs(summary, paths); err != nil {
			return sequence, err
		}
	}
	return sequence, summaryFile.CheckReplace(cmd.Context(), cmd.Flags(), v.output)
}

var summaryFile = sidefile.Format{Name: "a summary", Is: func(content *io.SectionReader) (bool, error) {
	data, err := io.ReadAll(io.LimitReader(content, gensort.SummarySize+1))
	return new(gensort.Summary).UnmarshalBinary(data) == nil, err
}}

// summarise reads the sequence and writes the summary file. It first checks that the file can be written.
func (v *validateFlags) summarise(
	ctx context.Context, s validation.Sequence, terminal io.Writer,
) (gensort.Summary, error) {
	// A summary holds two of the records, so it is no more open than they are.
	draft := output.DraftOptions{Replace: true, SpareReadOnly: true, Size: gensort.SummarySize, Audience: s.Audience}
	if v.output != "" && !stream.IsOutput(v.output) {
		if err := sidefile.CheckWritable(v.output, draft); err != nil {
			return gensort.Summary{}, err
		}
	}
	bar := live.NewBar(terminal, "validate", s.Bytes())
	format := gensort.Format{IgnoreCase: v.ignoreCase}
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = v.layout.Options()
	opts := gensort.ValidateOptions{Threads: v.threads, Progress: bar.Add, Format: format, Raw: v.raw}
	summary, err := parallel.UnlessCancelled(ctx, func() (gensort.Summary, error) {
		if v.summaries {
			return s.JoinSummaries(opts.Format)
		}
		return s.Validate(ctx, opts)
	})
	bar.Close()
	if err != nil || v.output == "" {
		return summary, err
	}
	data, err := summary.MarshalBinary()
	if err != nil {
		return summary, err
	}
	return summary, sidefile.Write(ctx, v.output, data, draft)
}

// mismatch returns an error if the records, whatever their order, are not all of those that the user expects.
func (v *validateFlags) mismatch(sequence validation.Sequence, s gensort.Summary, isValsort bool) error {
	switch {
	case sequence.Partial != nil:
		return fmt.Errorf("%w; name every directory of the job's output, "+
			"or give -o or --records to validate only this part", sequence.Partial)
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
