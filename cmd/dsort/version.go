package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// addVersionFlag makes --version print the same as the version command. Cobra's own flag would also take -v.
func addVersionFlag(root *cobra.Command) {
	root.Version = resultfile.Version()
	root.SetVersionTemplate("dsort {{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cli.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "dsort", resultfile.Version())
			return err
		},
	}
}
