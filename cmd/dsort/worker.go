package main

import (
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/jobs/mrjob"
	"github.com/dsort/dsort/internal/jobs/sortjob"
)

func workerCommand() *cobra.Command {
	cmd := cli.WorkerCommand(sortjob.Kind, mrjob.WordCount.Kind(), mrjob.Indexer.Kind())
	cmd.Example = "  dsort worker 10.0.0.1:40123 -I /data/a /data/b -O /data/sorted"
	return cmd
}
