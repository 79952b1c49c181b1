package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
)

func tokenCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print the secret that a master and its workers share, and make it if there is none",
		Args:  cli.Arguments(0, 0),
		RunE: cli.Abandonable(func(cmd *cobra.Command, _ []string) error {
			token, _, err := auth.LoadOrCreate(file)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), string(token))
			}
			return err
		}),
	}
	cmd.Flags().Var(flagvalue.Path(&file).Local(), "token-file", "keep the secret in `FILE`")
	return cmd
}
