package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	helpWidth = 100
	// fewFlags is the number of flags up to which one list is easier to read than groups.
	fewFlags = 12
)

// flagGroups order the help of every command. A flag that none of them names is a common one, and comes first.
var flagGroups = []struct{ title, names string }{
	{"Where it runs", strings.Join(launcherFlags, " ") + " listen advertise network token-file"},
	{"Kubernetes", strings.Join(kubeFlags, " ")},
	{"Memory and storage", "memory threads tmp store cold warm no-sync keep local-input"},
	{"Records", "record-size key key-size key-offset raw"},
	{"Gating", "against threshold metric time-limit strict warmup"},
	{"Reporting", "require duration no-probe label metrics"},
	{"Failures", "state join-timeout worker-timeout stall-timeout"},
	{"Contests", "rules minute power-command price-per-hour price-per-1000-gets price-per-1000-puts"},
}

// groupHelp makes the help of root, and of the commands below it, show flags in groups.
func groupHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", "{{groupedFlags .LocalFlags}}", 1))
}

func groupedFlags(flags *pflag.FlagSet) string {
	var common []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) { common = append(common, f) })
	if len(common) <= fewFlags {
		return showFlags("Flags", common)
	}
	var groups string
	for _, group := range flagGroups {
		var members []*pflag.Flag
		for name := range strings.FieldsSeq(group.names) {
			if f := flags.Lookup(name); f != nil && !belongsToJob(f) {
				members = append(members, f)
			}
		}
		if len(members) > 0 {
			groups += "\n\n" + showFlags(group.title, members)
		}
		common = slices.DeleteFunc(common, func(f *pflag.Flag) bool { return slices.Contains(members, f) })
	}
	return showFlags("Flags", common) + groups
}

func showFlags(title string, flags []*pflag.Flag) string {
	set := pflag.NewFlagSet(title, pflag.ContinueOnError)
	set.SortFlags = false
	for _, f := range flags {
		set.AddFlag(f)
	}
	return title + ":\n" + strings.TrimRight(set.FlagUsagesWrapped(helpWidth), "\n")
}
