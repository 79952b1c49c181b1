package zipf

import (
	"bytes"
	"fmt"

	"github.com/dsort/dsort/tools/results/harness"
)

// Counted returns a check that the files in out hold these counts.
func Counted(l *harness.Lab, want Tally, wrapper ...string) func() error {
	return func() error {
		p := l.Command(l.Ctx, "find out -type f | xargs cat", wrapper...)
		lines, err := p.Output()
		if err != nil {
			return p.Explain(err)
		}
		got, err := readTally(bytes.NewReader(lines))
		if err == nil && got != want {
			return fmt.Errorf("the output counts %+v; the text has %+v", got, want)
		}
		return err
	}
}
