package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestExecutePrintsEveryJoinedError(t *testing.T) {
	var stderr strings.Builder
	cmd := &cobra.Command{Use: "tool", RunE: func(*cobra.Command, []string) error {
		return errors.Join(Usagef("bad flag"), errors.New("cannot clean up"))
	}}
	cmd.SetErr(&stderr)
	if code := Execute(cmd, []string{}); code != 2 || stderr.String() != "tool: bad flag\ncannot clean up\n" {
		t.Errorf("exit code %d, with %q", code, &stderr)
	}
}
