package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/progress"
)

// displayFor returns cmd's display, or under --quiet one that shows only its notes.
func displayFor(cmd *cobra.Command, quiet bool) progress.Display {
	if !quiet {
		return progress.On(cmd.Context(), cmd.ErrOrStderr())
	}
	return quietDisplay{progress.On(cmd.Context(), io.Discard), progress.Lines(cmd.ErrOrStderr())}
}

// quietDisplay keeps the usual display running unseen, since --metrics listens there.
type quietDisplay struct {
	progress.Display
	notes progress.Display
}

func (d quietDisplay) Note(text string) { d.notes.Note(text) }

func (d quietDisplay) Watch(s job.Snapshot) {
	if watcher, watches := d.Display.(job.Watcher); watches {
		watcher.Watch(s)
	}
}
