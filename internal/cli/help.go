package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	helpWidth = 100
	// fewFlags are easier to read as one list.
	fewFlags = 12
)

// flagGroups order the help of every command. A flag that none of them names is a common one, and comes first.
var flagGroups = []struct{ title, names string }{
	{"Where it runs", "hosts slurm kube remote-binary listen advertise network token-file"},
	{"Kubernetes", strings.Join(kubeFlags, " ")},
	{"Memory and storage", "memory threads tmp store cold warm no-sync keep local-input"},
	{"Records", "record-size key key-size key-offset"},
	{"Comparing and accepting", "warmup against threshold strict require label no-probe metrics"},
	{"Contests", "rules minute duration power-command price-per-hour price-per-1000-gets price-per-1000-puts"},
	{"Failures", "state join-timeout worker-timeout stall-timeout"},
}

// groupHelp makes the help of root, and of the commands below it, show flags in groups.
func groupHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", "{{groupedFlags .LocalFlags}}", 1))
}

func groupedFlags(flags *pflag.FlagSet) string {
	var left []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) { left = append(left, f) })
	var groups []string
	show := func(title string, members []*pflag.Flag) string {
		set := pflag.NewFlagSet(title, pflag.ContinueOnError)
		set.SortFlags = false
		for _, f := range members {
			set.AddFlag(f)
		}
		return title + ":\n" + strings.TrimRight(set.FlagUsagesWrapped(helpWidth), "\n")
	}
	if len(left) <= fewFlags {
		return show("Flags", left)
	}
	for _, group := range flagGroups {
		var members []*pflag.Flag
		for name := range strings.FieldsSeq(group.names) {
			if i := slices.IndexFunc(left, func(f *pflag.Flag) bool { return f.Name == name && !isJobs(f) }); i >= 0 {
				members = append(members, left[i])
				left = slices.Delete(left, i, i+1)
			}
		}
		if len(members) > 0 {
			groups = append(groups, show(group.title, members))
		}
	}
	return strings.Join(append([]string{show("Flags", left)}, groups...), "\n\n")
}
