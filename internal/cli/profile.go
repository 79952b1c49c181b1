package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"runtime/trace"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/stream"
)

// ProfileFlags gives root and the commands that it has so far --cpuprofile and --trace, and --force, which those need.
func ProfileFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	cpu := flags.String("cpuprofile", "", "write this process's CPU profile to `FILE`")
	events := flags.String("trace", "", "write this process's execution trace to `FILE`")
	flags.Bool("force", false, "let a file that this command writes replace one of another kind")
	around(root, func(cmd *cobra.Command, run func() error) error {
		if err := checkRecording(cmd, "cpuprofile", *cpu, cpuProfile); err != nil {
			return err
		}
		if err := checkRecording(cmd, "trace", *events, executionTrace); err != nil {
			return err
		}
		return recording(*cpu, pprof.StartCPUProfile, pprof.StopCPUProfile, func() error {
			return recording(*events, trace.Start, trace.Stop, run)
		})
	})
}

// checkRecording refuses a path at which the flag's file would take the place of another.
func checkRecording(cmd *cobra.Command, flag, path string, kind FileKind) error {
	if path == "" {
		return nil
	}
	if err := checkSparesInputs(path, possibleInputs(cmd)); err != nil {
		return err
	}
	others := slices.Clone(cmd.Flags().Args())
	cmd.Flags().Visit(func(other *pflag.Flag) {
		word, _ := pflag.UnquoteUsage(other)
		if typed, ok := other.Value.(*rewritten); ok && slices.Contains(pathWords, word) && other.Name != flag {
			others = append(others, typed.given...)
		}
	})
	place, err := location.Resolve(path)
	for _, other := range others {
		if same, _ := location.Resolve(other); err == nil && same == place && !stream.IsSpecialFile(path) {
			return Usagef("--%s and another argument both name %s; give each its own place", flag, path)
		}
	}
	return kind.CheckReplace(cmd.Context(), cmd.Flags(), path)
}

var cpuProfile = FileKind{Name: "a CPU profile", Is: func(content *io.SectionReader) (bool, error) {
	// A profile is a protocol buffer in gzip. Go's start with a time, and then the type of their samples.
	const timeField, sampleType = 0x48, "\x0a\x04\x08\x01\x10\x02"
	unzipped, err := gzip.NewReader(content)
	head := make([]byte, 16)
	if err == nil {
		_, err = io.ReadFull(unzipped, head)
	}
	return err == nil && head[0] == timeField && bytes.HasSuffix(head, []byte(sampleType)), nil
}}

var traceHeader = regexp.MustCompile(`^go 1\.\d+ trace\x00`)

var executionTrace = FileKind{Name: "an execution trace", Is: func(content *io.SectionReader) (bool, error) {
	head, err := io.ReadAll(io.LimitReader(content, 16))
	return traceHeader.Match(head), err
}}

// possibleInputs returns the words of a command line that may name what the command reads.
func possibleInputs(cmd *cobra.Command) []string {
	if flag := cmd.Flags().Lookup("input"); flag != nil {
		if paths, ok := flag.Value.(*rewritten); ok {
			return slices.Concat(cmd.Flags().Args(), paths.given)
		}
	}
	return cmd.Flags().Args()
}

func recording(path string, start func(io.Writer) error, stop func(), run func() error) error {
	if path == "" {
		return run()
	}
	record := func(to io.Writer) error {
		out := &checkedWriter{to: to}
		if err := start(out); err != nil {
			return err
		}
		err := run()
		stop()
		return errors.Join(err, out.err)
	}
	if stream.IsOutput(path) {
		return stream.Write(context.Background(), path, record)
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(record(f), f.Close())
}

// checkedWriter keeps the error that the profilers drop.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if w.err == nil {
		w.err = err
	}
	return n, err
}
