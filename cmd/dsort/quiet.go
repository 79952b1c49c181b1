package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/engine/job"
)

// displayFor returns cmd's display, or under --quiet one that shows only its notes.
func displayFor(cmd *cobra.Command, quiet bool) cli.Display {
	if !quiet {
		return cli.NewDisplay(cmd)
	}
	return quietDisplay{cli.DisplayOn(cmd.Context(), io.Discard), cli.Lines(cmd.ErrOrStderr())}
}

// quietDisplay keeps the usual display running unseen, since --metrics listens there.
type quietDisplay struct {
	cli.Display
	notes cli.Display
}

func (d quietDisplay) Note(text string) { d.notes.Note(text) }

func (d quietDisplay) Watch(s job.Snapshot) {
	if watcher, watches := d.Display.(job.Watcher); watches {
		watcher.Watch(s)
	}
}
