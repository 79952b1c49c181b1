package main

import (
	"bytes"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/measure/report/html"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// page is where a command writes its report as a web page, if it does.
type page struct{ path string }

var (
	pageFormat = sidefile.Format{Name: "a page of dsort's", Is: func(content *io.SectionReader) (bool, error) {
		return html.IsPage(content)
	}}
	pageDraft = output.DraftOptions{Replace: true, Sync: true}
)

func (p *page) addFlag(flags *pflag.FlagSet) {
	flags.Var(flagvalue.Path(&p.path).Local(), "html", "write the sheet and its details to `FILE`, as one web page")
}

// check refuses, before any work, a page that could not be written or would replace a file of another kind.
func (p *page) check(cmd *cobra.Command, resultPath string) error {
	switch {
	case p.path == "":
		return nil
	case stream.IsStdout(p.path):
		return cli.Usagef("--html needs a file, since the sheet goes to stdout")
	case resultPath != "" && sidefile.IsSamePath(p.path, resultPath):
		return cli.Usagef("--html and --json both name %s; give each a file of its own", p.path)
	}
	if err := pageFormat.CheckReplace(cmd.Context(), cmd.Flags(), p.path); err != nil || stream.IsOutput(p.path) {
		return err
	}
	return p.explain(sidefile.CheckWritable(p.path, pageDraft))
}

func (p *page) write(cmd *cobra.Command, file resultfile.File) error {
	if p.path == "" {
		return nil
	}
	var text bytes.Buffer
	if err := html.Write(&text, file); err != nil {
		return p.explain(err)
	}
	return p.explain(sidefile.Write(cmd.Context(), p.path, text.Bytes(), pageDraft))
}

func (p *page) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the page %s: %w", p.path, err)
}
