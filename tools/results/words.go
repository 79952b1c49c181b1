package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/dsort/dsort/internal/measure/report/doc"
)

func (l *lab) counted(want tally, wrapper ...string) func() error {
	return func() error {
		p := l.command(l.ctx, "find out -type f | xargs cat", wrapper...)
		lines, err := p.Output()
		if err != nil {
			return p.explain(err)
		}
		got, err := readTally(bytes.NewReader(lines))
		if err == nil && got != want {
			return fmt.Errorf("the output counts %+v; the text has %+v", got, want)
		}
		return err
	}
}

func measureWordCount(l *lab, s *sheet) error {
	const copies = 10
	file, err := os.Create(l.path("text"))
	if err != nil {
		return err
	}
	size, want, err := writeZipf(file, l.size(gb), 1_000_000)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := l.do(fmt.Sprintf("mkdir copies && seq %d | xargs -I{} cp text copies/{}", copies)); err != nil {
		return err
	}
	s.intro = fmt.Sprintf("%s of text with a Zipf vocabulary of a million words, one process, warm, with fsync. "+
		"The [sequential program](tools/results/wordcount/main.go)\n"+
		"counts in a map and sorts. The large input is %d copies of the text.", doc.Bytes(size), copies)
	text, check := dataset{name: "text", bytes: size}, l.counted(want)
	ours := &contestant{name: "dsort", input: text, check: check, command: "dsort mr wc text -o out"}
	plain := &contestant{name: "sequential Go", input: text, check: check, command: "wordcount <text >out && sync out"}
	pipeline := &contestant{name: "tr, sort, uniq", input: text, check: check, peer: coreutils, atMost: 1,
		command: `tr -cs A-Za-z '\n' <text | ` + gnuSort(" | uniq -c >out && sync out")}
	large := &contestant{name: "dsort, large, 200 MB", input: dataset{name: "copies", bytes: copies * size}, atMost: 1,
		check: l.counted(want.times(copies)), command: "dsort mr wc copies -o out --memory 200MB"}
	err = l.race(s, ours, plain, pipeline, large)
	s.atLeast("Speed against sequential Go", plain.over(ours), 3, " x")
	s.atLeast("Speed against `tr`, `sort` and `uniq -c`", pipeline.over(ours), 10, " x")
	s.atMost("Peak RSS on ten times the text with `--memory 200MB`", large.peakMB(), 200, " MB")
	return err
}
