package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/internal/validation"
)

// findingsFormat tells the file of validate's --json from other files. maxFindings is far above the size of one.
const findingsFormat, maxFindings = "dsort-validation-1", 1 << 20

// findings is the file of validate's --json.
type findings struct {
	Format string `json:"format"`
	Valid  bool   `json:"valid"`
	// totals is nil if the records could not be read.
	*totals
	FirstError *validation.Place `json:"first_error,omitempty"`
	Error      string            `json:"error,omitempty"`
}

type totals struct {
	Files      int              `json:"files"`
	Records    int64            `json:"records"`
	Checksum   gensort.Checksum `json:"checksum"`
	Duplicates int64            `json:"duplicates"`
	Unordered  int64            `json:"unordered"`
}

func findingsOf(found validation.Result, mismatch error) findings {
	s := found.Summary
	f := findings{Format: findingsFormat, Valid: mismatch == nil && s.Sorted(), FirstError: found.Unordered}
	f.totals = &totals{found.Files, s.Records, s.Checksum, s.Duplicates, s.Unordered}
	if mismatch != nil {
		f.Error = mismatch.Error()
	}
	return f
}

func failedFindings(err error) findings {
	f := findings{Format: findingsFormat, Error: optionname.AsFlags(err)}
	if cut, ok := errors.AsType[*validation.RecordError](err); ok {
		f.FirstError = &cut.Place
	}
	return f
}

var findingsFile = sidefile.Format{Name: "a result of validate", Is: func(content *io.SectionReader) (bool, error) {
	var f struct{ Format string }
	return json.NewDecoder(io.LimitReader(content, maxFindings)).Decode(&f) == nil && f.Format == findingsFormat, nil
}}

var findingsDraft = output.DraftOptions{Replace: true, SpareReadOnly: true}

// checkJSON refuses, before any work, a file that could not be written, or would replace an input or another file.
func (v *validateFlags) checkJSON(cmd *cobra.Command, inputs []string) error {
	switch {
	case v.json == "":
		return nil
	case v.output != "" && sidefile.IsSamePath(stream.Path(v.output), stream.Path(v.json)):
		return cli.Usagef("-o and --json both name %s; give each its own place", v.json)
	case stream.IsOutput(v.json):
		return nil
	}
	if err := sidefile.CheckSparesInputs(v.json, inputs); err != nil {
		return err
	}
	if err := findingsFile.CheckReplace(cmd.Context(), cmd.Flags(), v.json); err != nil {
		return err
	}
	return sidefile.CheckWritable(v.json, findingsDraft)
}

func (v *validateFlags) writeJSON(cmd *cobra.Command, f findings) error {
	if v.json == "" {
		return nil
	}
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	return sidefile.Write(cmd.Context(), v.json, append(data, '\n'), findingsDraft)
}
