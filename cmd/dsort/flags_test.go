package main

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
)

// A path in a plain string flag would get no ~, and a resumed job would not see that it leads elsewhere.
func TestTheHelpAndTheTypeOfAFlagAgreeOnPaths(t *testing.T) {
	paths := 0
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			word, _ := pflag.UnquoteUsage(flag)
			_, isPath := flagvalue.GivenPaths(flag.Value)
			if isPath != slices.Contains([]string{"FILE", "DIR", "PATH", "OUTPUT", "SUMMARY"}, word) {
				t.Errorf("%s --%s %s has the type %s", cmd.CommandPath(), flag.Name, word, flag.Value.Type())
			}
			if isPath {
				paths++
			}
		})
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(rootCommand())
	if paths == 0 {
		t.Error("no flag is a path")
	}
}
