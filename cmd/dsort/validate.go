package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/parallel"
)

type validateFlags struct {
	layout                       record.Layout
	ignoreCase, quiet, summaries bool
	raw                          bool
	threads                      int
	output                       string
	wantRecords                  *uint64
	wantChecksum                 *expectedChecksum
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
	flags.StringVarP(&v.output, "output", "o", "", "also write a summary to the file `SUMMARY`")
	flags.Func("records", "fail unless there are `N` records", func(text string) error {
		count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if err != nil {
			return errors.New("write a plain number, like 1000000")
		}
		v.wantRecords = &count
		return nil
	})
	flags.Func("checksum", "fail unless the checksum is `HEX`, or Hadoop's decimal", func(text string) (err error) {
		v.wantChecksum, err = parseChecksum(text)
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
	sequence, err := listSequence(disk.FS{}.Until(cmd.Context()), args)
	if err != nil {
		return err
	}
	if err := sequence.checkOutput(v.output); err != nil {
		return err
	}
	if v.output != "" {
		if err := summaryFile.CheckReplace(cmd.Context(), cmd.Flags(), v.output); err != nil {
			return err
		}
	}
	// The original is given one partition at a time, and says nothing of it.
	if isValsort && len(sequence.parts) == 1 {
		sequence.notes = nil
		sequence.partial = nil
	}
	// A summary is joined with the other hosts' summaries later, and --records says how much the user expects.
	if sequence.partial != nil && (v.output != "" || v.wantRecords != nil) {
		sequence.notes = append(sequence.notes, fmt.Sprint("warning: ", sequence.partial))
		sequence.partial = nil
	}
	for _, note := range sequence.notes {
		fmt.Fprintf(report, "%s: %s\n", cmd.Root().Name(), note)
	}
	summary, err := v.summarise(cmd.Context(), sequence, report)
	if err != nil {
		return err
	}
	if summary.Records == 0 && isValsort && v.output == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "there must be at least one record to be validated")
		return &cli.ExitError{Code: 1}
	}
	mismatch := v.mismatch(summary)
	// A pipeline whose first command has failed gives no records, and no records are always in order.
	if summary.Records == 0 && v.wantRecords == nil && !isValsort {
		mismatch = errors.New("there are no records; if that is expected, give --records 0")
	}
	if sequence.partial != nil {
		mismatch = fmt.Errorf("%w; name every directory of the job's output, "+
			"or give -o or --records to validate only this part", sequence.partial)
	}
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

var summaryFile = cli.FileKind{Name: "a summary", Is: func(content *io.SectionReader) (bool, error) {
	data, err := io.ReadAll(io.LimitReader(content, gensort.SummarySize+1))
	return new(gensort.Summary).UnmarshalBinary(data) == nil, err
}}

// summarise reads the sequence and writes the summary file, which it tries first to fail early.
func (v *validateFlags) summarise(ctx context.Context, s sequence, terminal io.Writer) (gensort.Summary, error) {
	// A summary holds two of the records, so it is no more open than they are.
	draft := output.DraftOptions{Replace: true, SpareReadOnly: true, Size: gensort.SummarySize, Audience: s.audience}
	if v.output != "" && !stream.IsOutput(v.output) {
		if err := cli.CheckWritable(v.output, draft); err != nil {
			return gensort.Summary{}, err
		}
	}
	bar := newBar(terminal, "validate", s.bytes())
	format := gensort.Format{IgnoreCase: v.ignoreCase}
	format.RecordSize, format.KeySize, format.KeyOffset, format.Key = v.layout.Options()
	opts := gensort.ValidateOptions{Threads: v.threads, Progress: bar.add, Format: format, Raw: v.raw}
	summary, err := parallel.UnlessCancelled(ctx, func() (gensort.Summary, error) {
		if v.summaries {
			return s.combineSummaries(opts.Format)
		}
		return s.validate(ctx, opts)
	})
	bar.close()
	if err != nil || v.output == "" {
		return summary, err
	}
	data, err := summary.MarshalBinary()
	if err != nil {
		return summary, err
	}
	return summary, cli.WriteOutput(ctx, v.output, data, draft)
}

func (v *validateFlags) mismatch(s gensort.Summary) error {
	switch {
	case v.wantRecords != nil && *v.wantRecords != uint64(s.Records):
		return fmt.Errorf("there are %d records, but --records expects %d", s.Records, *v.wantRecords)
	case v.wantChecksum != nil && !v.wantChecksum.matches(s.Checksum):
		return v.wantChecksum.mismatch(s.Checksum)
	}
	return nil
}

// valsortReport is in valsort's words, which scripts look for. Unexpected data is never a SUCCESS.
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
