package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
)

func TestInputsKeepTheOrderTyped(t *testing.T) {
	for line, want := range map[string]string{
		"m:1":                          " | m:1",
		"m:1 -I a b c -O o":            "a b c | m:1",
		"m:1 -O o -I a b -I c d":       "a b c d | m:1",
		"-I a b -O o m:1":              "a b | m:1",
		"-I a -I b -O o m:1":           "a b | m:1",
		"-O o -I a b m:1":              "a b | m:1",
		"m:1 -I a -O o stray":          "a | m:1 stray",
		"m:1 -I a b -O o stray -I c d": "a b c d | m:1 stray",
		"m:1 stray -I a":               "a | m:1 stray",
		"m:1 -O o -I a -- -odd dir":    "a -odd dir | m:1",
	} {
		flags := pflag.NewFlagSet("worker", pflag.ContinueOnError)
		inputs := &pathList{flags: flags}
		flags.VarP(flagvalue.EachPath(inputs.add), "input", "I", "")
		flags.StringArrayP("output", "O", nil, "")
		inputs.endAtFlags()
		if err := flags.Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		paths, rest := inputs.claim(flags.Args())
		if got := strings.Join(paths, " ") + " | " + strings.Join(rest, " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
