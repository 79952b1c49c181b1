package machine

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/zipf"
)

func measureWordCount(l *harness.Lab, s *harness.Sheet) error {
	const copies = 10
	file, err := os.Create(l.Path("text"))
	if err != nil {
		return err
	}
	size, want, err := zipf.Write(file, l.Size(gb), 1_000_000)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := l.Do(fmt.Sprintf("mkdir copies && seq %d | xargs -I{} cp text copies/{}", copies)); err != nil {
		return err
	}
	s.Intro = fmt.Sprintf("%s of text with a Zipf vocabulary of a million words, one process, warm, with fsync. "+
		"The [sequential program](tools/results/wordcount/main.go)\n"+
		"counts in a map and sorts. The large input is %d copies of the text.", doc.Bytes(size), copies)
	text, check := harness.Dataset{Name: "text", Bytes: size}, zipf.Counted(l, want)
	ours := &harness.Contestant{Name: "dsort", Input: text, Check: check, Command: "dsort mr wc text -o out"}
	plain := &harness.Contestant{
		Name: "sequential Go", Input: text, Check: check, Command: "wordcount <text >out && sync out",
	}
	pipeline := &harness.Contestant{Name: "tr, sort, uniq", Input: text, Check: check, Peer: harness.Coreutils,
		AtMost: 1,
		Command: `tr -cs A-Za-z '\n' <text | ` +
			fmt.Sprintf("LC_ALL=C sort -S 50%% --parallel=%d -T tmp | uniq -c >out && sync out", runtime.GOMAXPROCS(0))}
	large := &harness.Contestant{Name: "dsort, large, 200 MB",
		Input: harness.Dataset{Name: "copies", Bytes: copies * size}, AtMost: 1,
		Check: zipf.Counted(l, want.Times(copies)), Command: "dsort mr wc copies -o out --memory 200MB"}
	err = l.Race(s, ours, plain, pipeline, large)
	s.AtLeast("Speed against sequential Go", plain.Over(ours), 3, " x")
	s.AtLeast("Speed against `tr`, `sort` and `uniq -c`", pipeline.Over(ours), 10, " x")
	s.AtMost("Peak RSS on ten times the text with `--memory 200MB`", large.PeakMB(), 200, " MB")
	return err
}
