package main

import "github.com/spf13/cobra"

// helpTopics returns the pages of "dsort help" that are about no single command.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{{
		Use:   "exit-codes",
		Short: "What each exit code means",
		Long: `0   Success. For accept, PASS. For a gate, passed or inconclusive.
1   The job failed, the data is not valid, or a signal stopped the command.
    The cluster has failed accept or --require. A gate has found a slowdown.
    The job succeeded, but did not meet --cold or --rules.
    The reader of stdout has left, as head does; there is then no message.
2   Bad usage. A gate cannot judge, or is inconclusive under --strict.

The gensort and valsort links exit 1 on every failure, as the originals do.`,
	}, {
		Use:   "environment",
		Short: "The variables that dsort reads and sets",
		Long: `dsort reads:
  DSORT_TOKEN         the secret that a master shares with workers that you start
  XDG_CONFIG_HOME     where dsort/token is kept (default ~/.config)
  XDG_CACHE_HOME      where a host keeps its copy of dsort (default ~/.cache)
  TMPDIR              where runs go if there is no --tmp and no output on a local disk
  TERM                "dumb" turns the live view off
  AWS_*               the object store's keys, profile, region, endpoint and certificates
  SLURM_*             the allocation, with --slurm
  KUBECONFIG          kubectl's configuration, with --kube

A command of 'bench --sorter' gets:
  DSORT_INPUT         the directory with the host's share of the input, or a prefix in a store
  DSORT_OUTPUT        an empty directory on the first --dir, or a prefix in a store
  DSORT_OUTPUTS       such a directory on each --dir, between colons
  DSORT_TMP           an empty directory on the first --tmp, or else on the first --dir
  DSORT_HOSTS         the hosts as you named them, between commas, or localhost
  DSORT_RECORD_SIZE   the bytes of a record`,
	}}
}
