// Command dsort generates, sorts and validates records on one machine or many, and reports how
// close each phase came to the hardware's limit.
package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/bench"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/progress"
	"github.com/dsort/dsort/internal/progress/live"
	_ "github.com/dsort/dsort/s3"
)

func main() {
	os.Exit(runAs(filepath.Base(os.Args[0]), os.Args[1:]))
}

// runAs runs the program that name stands for, and returns its exit code.
func runAs(name string, args []string) int {
	var tool *cobra.Command
	switch name {
	case "gensort":
		tool = new(genFlags).command()
	case "valsort":
		tool = new(validateFlags).command()
	default:
		// bench.Serve has a worker command too, but that one knows no MapReduce jobs.
		if len(args) == 0 || args[0] != "worker" {
			bench.Serve()
		}
		return cli.Execute(rootCommand(), args)
	}
	tool.Use = strings.Replace(tool.Use, tool.Name(), name, 1)
	tool.CompletionOptions.DisableDefaultCmd = true
	return min(cli.Execute(tool, args), 1) // The originals have one code for every failure.
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "dsort",
		Short: "A distributed sort benchmark",
		Long: "dsort generates gensort data, sorts it on one machine or hundreds, and reports how close\n" +
			"each phase came to the hardware's limit. Start with 'dsort bench'.",
	}
	addGroup(root, "Measure:", withMetrics(benchCommand()), withMetrics(acceptCommand()), probeCommand())
	addGroup(root, "Read results:", reportCommand(), compareCommand(), planCommand())
	addGroup(root, "Work with data:", genCommand(), withMetrics(sortCommand()), validateCommand(), mrCommand())
	addGroup(root, "Start a cluster by hand:", withMetrics(masterCommand()), workerCommand(), tokenCommand())
	root.AddCommand(versionCommand())
	root.AddCommand(helpTopics()...)
	addVersionFlag(root)
	addCompletion(root)
	cli.ProfileFlags(root)
	root.SetContext(progress.WithDisplay(context.Background(), live.NewDisplay))
	return root
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// addCompletion adds cobra's own command, which by itself answers an unknown shell with help text and exit code 0.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd("completion")
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error {
				return cli.Usagef("name a shell: bash, zsh, fish or powershell")
			}
		}
	}
}
