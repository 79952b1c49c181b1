package main

import (
	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/jobs/mrjob"
)

func mrCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mr",
		Short: "Run a MapReduce job on text: wc or indexer",
		Long: "Mr runs a MapReduce job on the sort's engine. A word is a longest run of Unicode letters,\n" +
			"with their combining marks and without soft hyphens. Letter case is kept.\n" +
			"Text is UTF-8, unless a byte order mark or --encoding says otherwise.",
		Example: "  dsort mr wc books/ -o counts\n  dsort mr indexer *.txt -o index --workers 2 --reducers 10\n" +
			"  dsort mr wc books/ -o counts --reducers 8 --total-order\n" +
			"  dsort mr wc /nfs/books -o /nfs/counts --hosts 'node[1-8]'",
		// The flags of a misspelt job would otherwise be the error.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		Args:               cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return cli.Usagef("there is no job %q; name a job: wc or indexer", args[0])
			}
			return cli.Usagef("name a job: wc or indexer")
		},
	}
	cmd.AddCommand(
		cli.MapReduceCommand(mrjob.WordCount, "dsort", "Count words, and write 'word count' lines"),
		cli.MapReduceCommand(mrjob.Indexer, "dsort",
			"List the documents that have each word, as 'word N doc1,doc2' lines"),
	)
	for _, job := range cmd.Commands() {
		withMetrics(job)
	}
	return cmd
}
