package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/measure/report"
	"github.com/dsort/dsort/internal/measure/report/sheet"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/verdict"
)

// Results is where a command's result file goes.
type Results struct {
	Path, Label string
	flags       *pflag.FlagSet
	// kept is the path of a copy of the earlier result. The copy is removed once a trial has finished.
	kept string
}

// AddFlags adds --json and --label.
func (r *Results) AddFlags(flags *pflag.FlagSet) {
	r.flags = flags
	flags.Var(flagvalue.Path(&r.Path).Local(), "json",
		"write the result to `FILE`; with - it goes to stdout, and all else to stderr")
	flags.StringVar(&r.Label, "label", "", "store `TEXT` as a label for this result")
}

// Check refuses, before any work, a result file that could not be written, or would replace one of
// the job's inputs, a file of its output or a file of another kind.
func (r *Results) Check(outputs output.Naming, inputs ...string) error {
	if r.Path == "" {
		return nil
	}
	if !r.OnStdout() {
		if path, err := location.Resolve(r.Path); err == nil && outputs.Has(filepath.Base(path)) {
			return Usagef("--json %s has the name of one of the job's output files; choose another", r.Path)
		}
		if err := sidefile.CheckSparesInputs(r.Path, inputs); err != nil {
			return err
		}
	}
	if err := resultFile.CheckReplace(context.Background(), r.flags, r.Path); err != nil {
		return err
	}
	return r.failure(r.checkWritable())
}

var resultFile = sidefile.Format{Name: "a result file", Is: func(content *io.SectionReader) (bool, error) {
	_, err := resultfile.Decode("", content)
	return err == nil || errors.Is(err, resultfile.ErrNoTrials), nil
}}

// resultDraft is how a result file is published.
var resultDraft = output.DraftOptions{Replace: true, Sync: true}

func (r *Results) checkWritable() error {
	switch {
	case r.OnStdout():
		return nil
	case stream.IsOutput(r.Path):
		return unix.Access(r.Path, unix.W_OK) // opening and closing a FIFO would end its reader
	case strings.HasSuffix(r.Path, "/"):
		return unix.EISDIR
	}
	return sidefile.CheckWritable(r.Path, resultDraft)
}

// failure adds to an error that it concerns the result file.
func (r *Results) failure(err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot write the result file %s: %w", r.Path, err)
}

// OnStdout reports whether the result file goes to stdout, which should then carry nothing else.
func (r *Results) OnStdout() bool { return stream.IsStdout(r.Path) || r.Path == "/dev/fd/1" }

// Stdout returns the writer for what the command would print on stdout: stderr, if the result file goes to stdout.
func (r *Results) Stdout(cmd *cobra.Command) io.Writer {
	if r.OnStdout() {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// Begin comes before a benchmark's first trial. It sets an earlier result aside, so that a benchmark which is killed
// at once leaves an unfinished file, and no gate mistakes the earlier result for the new one.
func (r *Results) Begin() error {
	if r.Path == "" || stream.IsOutput(r.Path) {
		return nil
	}
	if earlier, err := resultfile.Read(r.Path, nil); err != nil || !earlier.HasFinishedTrial() {
		return nil //nolint:nilerr // No gate passes such a file.
	}
	var err error
	if r.kept, err = keepEarlier(r.Path); err != nil {
		return r.failure(err)
	}
	return r.replace(context.Background(), r.newFile(nil, true))
}

func (r *Results) newFile(trials []resultfile.Trial, unfinished bool) resultfile.File {
	file := resultfile.New(trials...)
	file.Label = r.Label
	file.Unfinished = unfinished
	return file
}

// Save writes the trials so far, in case the benchmark is killed. A stream gets only the final result.
func (r *Results) Save(trials []resultfile.Trial) error {
	file := r.newFile(trials, true)
	if r.Path == "" || stream.IsOutput(r.Path) || !file.HasFinishedTrial() {
		return nil
	}
	return r.replace(context.Background(), file)
}

// Publish writes the result file of some trials and, unless they all failed, the table.
func (r *Results) Publish(cmd *cobra.Command, tableTo io.Writer, trials ...resultfile.Trial) error {
	for i := range trials {
		if trials[i].Verdict == nil {
			verdict.Conclude(&trials[i])
		}
	}
	return r.PublishFile(cmd, tableTo, r.newFile(trials, cmd.Context().Err() != nil))
}

// PublishFile is Publish for a whole file. A file with a sheet gets its table whatever has failed.
func (r *Results) PublishFile(cmd *cobra.Command, tableTo io.Writer, file resultfile.File) error {
	err := r.Write(cmd, file)
	if !slices.ContainsFunc(file.Trials, func(t resultfile.Trial) bool { return t.Error == nil }) &&
		!sheet.IsDue(&file) {
		return err
	}
	if tableTo == cmd.OutOrStdout() {
		tableTo = r.Stdout(cmd)
	}
	return errors.Join(err, sidefile.WriteLast(cmd.Context(), func() error { return report.Table(tableTo, file) }))
}

// Write writes only the result file.
func (r *Results) Write(cmd *cobra.Command, file resultfile.File) error {
	switch {
	case r.Path == "":
		return nil
	case r.OnStdout():
		return sidefile.WriteLast(cmd.Context(), func() error { return resultfile.Write(cmd.OutOrStdout(), file) })
	case !stream.IsOutput(r.Path) && !file.HasFinishedTrial():
		kept, err := keepEarlier(r.Path)
		if err != nil {
			return r.failure(err)
		}
		if kept = cmp.Or(r.kept, kept); kept != "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "no trial finished, so the earlier %s is kept as %s\n", r.Path, kept)
		}
	}
	return r.replace(cmd.Context(), file)
}

func (r *Results) replace(ctx context.Context, file resultfile.File) error {
	var data bytes.Buffer
	if err := resultfile.Write(&data, file); err != nil {
		return r.failure(err)
	}
	if err := sidefile.Write(ctx, r.Path, data.Bytes(), resultDraft); err != nil {
		return r.failure(err)
	}
	if r.kept == "" || !file.HasFinishedTrial() {
		return nil
	}
	kept := r.kept
	r.kept = ""
	return os.Remove(kept)
}

// keepEarlier copies the file at path to a free name beside it, unless it is empty or holds only failures.
func keepEarlier(path string) (kept string, _ error) {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return "", nil
	}
	earlier, err := resultfile.Read(path, nil)
	if errors.Is(err, resultfile.ErrNoTrials) || err == nil && !earlier.HasFinishedTrial() {
		return "", nil
	}
	for n := 1; ; n++ {
		kept = earlierName(path, n)
		if _, err := os.Lstat(kept); err != nil {
			return kept, copyFile(path, kept, info.Mode().Perm())
		}
	}
}

// earlierName turns run.json into run.earlier-1.json, cut to the length that a name may have.
func earlierName(path string, n int) string {
	const maxName = 255
	dir, name := filepath.Split(path)
	stem, isJSON := strings.CutSuffix(name, ".json")
	suffix := fmt.Sprintf(".earlier-%d", n)
	if isJSON {
		suffix += ".json"
	}
	return dir + strings.ToValidUTF8(stem[:min(len(stem), maxName-len(suffix))], "") + suffix
}

func copyFile(from, to string, mode fs.FileMode) error {
	return output.Publish(disk.FS{}, to, output.DraftOptions{Sync: true, Mode: mode}, func(w io.Writer) error {
		return stream.Read(from, func(r io.Reader) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}
