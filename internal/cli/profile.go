package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"runtime/trace"
	"slices"

	"github.com/spf13/cobra"
)

// ProfileFlags gives root and the commands that it has so far --cpuprofile and --trace.
func ProfileFlags(root *cobra.Command) {
	cpu := root.PersistentFlags().String("cpuprofile", "", "write this process's CPU profile to `FILE`")
	events := root.PersistentFlags().String("trace", "", "write this process's execution trace to `FILE`")
	around(root, func(cmd *cobra.Command, run func() error) error {
		for _, path := range []*string{cpu, events} {
			if *path == "" {
				continue
			}
			if err := checkSparesInputs(*path, possibleInputs(cmd)); err != nil {
				return err
			}
			if given := *path; holdsOtherData(given) {
				*path = fmt.Sprint(given, ".", os.Getpid())
				cmd.PrintErrf("warning: %s is no profile or trace, and is kept; writing to %s\n", given, *path)
			}
		}
		return recording(*cpu, pprof.StartCPUProfile, pprof.StopCPUProfile, func() error {
			return recording(*events, trace.Start, trace.Stop, run)
		})
	})
}

// possibleInputs returns the words of a command line that may name what the command reads.
func possibleInputs(cmd *cobra.Command) []string {
	if flag := cmd.Flags().Lookup("input"); flag != nil {
		if paths, ok := flag.Value.(*rewritten); ok {
			return slices.Concat(cmd.Flags().Args(), paths.given)
		}
	}
	return cmd.Flags().Args()
}

// holdsOtherData guards the inputs of a job's other processes, which are not known when a recording starts.
func holdsOtherData(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }() // it was only read
	const profile, trace = "\x1f\x8b\x08\x00\x00", "go 1."
	head := make([]byte, len(trace))
	_, _ = io.ReadFull(f, head) // a shorter file matches neither
	return string(head) != profile && string(head) != trace
}

func recording(path string, start func(io.Writer) error, stop func(), run func() error) error {
	if path == "" {
		return run()
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	out := &checkedWriter{to: f}
	err = start(out)
	if err == nil {
		err = run()
		stop()
	}
	return errors.Join(err, out.err, f.Close())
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
