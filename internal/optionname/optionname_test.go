package optionname

import (
	"errors"
	"fmt"
	"testing"
)

func TestFlagsBecomeOptionsAndBack(t *testing.T) {
	names := Map{"--memory": "Memory", "--force": "Replace", "--threads": "", "--stall-timeout": ""}
	for text, want := range map[string]string{
		"out exists; choose another name, or use --force to replace it": "out exists; choose another name, " +
			"or use Replace to replace it",
		"--memory is too small":                              "Memory is too small",
		"too long; raise --memory, or lower --threads":       "too long; raise Memory",
		"no progress for 2m (--stall-timeout): read":         "no progress for 2m: read",
		"cannot read a--force, in/--memory or --force.dat":   "cannot read a--force, in/--memory or --force.dat",
		"kubectl: unknown flag --context, or --memory-limit": "kubectl: unknown flag --context, or --memory-limit",
	} {
		original := errors.New(text)
		renamed := names.Apply(original)
		if renamed.Error() != want || !errors.Is(renamed, original) {
			t.Errorf("got %q, want %q wrapping the original", renamed, want)
		}
		wrapped := errors.Join(errors.New("first"), fmt.Errorf("job: %w", renamed))
		if got := AsFlags(wrapped); got != "first\njob: "+text {
			t.Errorf("as flags: got %q, want %q in it", got, text)
		}
	}
}
