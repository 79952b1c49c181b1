package cli

import (
	"bufio"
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

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/stream"
)

// ProfileFlags adds --cpuprofile, --trace and --force to root and to the commands that it has so far.
func ProfileFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	var cpu, events string
	flags.Var(flagvalue.Path(&cpu).Local(), "cpuprofile", "write this process's CPU profile to `FILE`")
	flags.Var(flagvalue.Path(&events).Local(), "trace", "write this process's execution trace to `FILE`")
	flags.Bool("force", false, "overwrite a file even if it is not of the kind that this command writes")
	around(root, func(cmd *cobra.Command, run func() error) error {
		if err := checkRecording(cmd, "cpuprofile", cpu, cpuProfile); err != nil {
			return err
		}
		if err := checkRecording(cmd, "trace", events, executionTrace); err != nil {
			return err
		}
		return recording(cpu, pprof.StartCPUProfile, pprof.StopCPUProfile, func() error {
			return recording(events, trace.Start, trace.Stop, run)
		})
	})
}

// checkRecording refuses a path at which the flag's file would take the place of another.
func checkRecording(cmd *cobra.Command, flag, path string, format sidefile.Format) error {
	if path == "" {
		return nil
	}
	inputs := slices.Clone(cmd.Flags().Args())
	others := slices.Clone(inputs)
	cmd.Flags().Visit(func(other *pflag.Flag) {
		paths, _ := flagvalue.GivenPaths(other.Value)
		if other.Name == "input" {
			inputs = append(inputs, paths...)
		}
		if other.Name != flag {
			others = append(others, paths...)
		}
	})
	if err := sidefile.CheckSparesInputs(path, inputs); err != nil {
		return err
	}
	isTaken := slices.ContainsFunc(others, func(other string) bool { return sidefile.IsSamePath(path, other) })
	if isTaken && !stream.IsSpecialFile(path) {
		return Usagef("--%s and another argument both name %s; give each its own place", flag, path)
	}
	return format.CheckReplace(cmd.Context(), cmd.Flags(), path)
}

var cpuProfile = sidefile.Format{Name: "a CPU profile", Is: func(content *io.SectionReader) (bool, error) {
	// A profile is a protocol buffer in gzip. Go's profiles start with a time, and then the type of their samples.
	const timeField, sampleType = 0x48, "\x0a\x04\x08\x01\x10\x02"
	unzipped, err := gzip.NewReader(content)
	head := make([]byte, 16)
	if err == nil {
		_, err = io.ReadFull(unzipped, head)
	}
	return err == nil && head[0] == timeField && bytes.HasSuffix(head, []byte(sampleType)), nil
}}

var traceHeader = regexp.MustCompile(`^go 1\.\d+ trace\x00`)

var executionTrace = sidefile.Format{Name: "an execution trace", Is: func(content *io.SectionReader) (bool, error) {
	head, err := io.ReadAll(io.LimitReader(content, 16))
	return traceHeader.Match(head), err
}}

// recording runs a command between the start and the stop of a profiler that writes to path, if there is a path.
func recording(path string, start func(io.Writer) error, stop func(), run func() error) error {
	if path == "" {
		return run()
	}
	record := func(to io.Writer) error {
		out := bufio.NewWriter(to) // The profilers drop write errors, but the buffer keeps the first.
		if err := start(out); err != nil {
			return err
		}
		err := run()
		stop()
		return errors.Join(err, out.Flush())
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
