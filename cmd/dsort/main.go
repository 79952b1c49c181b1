// Command dsort generates, sorts and validates records on one machine or many, and reports how
// close each phase came to the hardware's limit.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
)

func main() {
	os.Exit(cli.Execute(rootCommand(), os.Args[1:]))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "dsort",
		Short: "A distributed sort benchmark",
		Long: "dsort generates gensort data, sorts it on one machine or hundreds, and reports how close\n" +
			"each phase came to the hardware's limit. Start with 'dsort bench'.",
	}
	root.AddCommand()
	return root
}
