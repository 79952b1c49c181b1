package process

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
)

const (
	maxLine   = 64 << 10 // longer lines are passed on in pieces
	keptLines = 3
	keptBytes = 1000 // of each line
)

// StderrTail passes a process's stderr on a line at a time, and keeps the lines that explain its end.
type StderrTail struct {
	// Forward, unless nil, gets every line.
	Forward func(line string)
	partial []byte
	kept    []string
	// crash is the first line of a Go crash, whose last lines are only a stack.
	crash string
}

func (w *StderrTail) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(w.partial) >= maxLine {
			w.endLine()
		}
	}
	return len(data), nil
}

func (w *StderrTail) endLine() {
	line := strings.TrimRight(string(w.partial), "\r\n")
	w.partial = w.partial[:0]
	if w.Forward != nil {
		w.Forward(line)
	}
	line = OneLine(line[:min(len(line), keptBytes)])
	if line == "" {
		return
	}
	if w.crash == "" && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")) {
		w.crash = line
	}
	w.kept = append(w.kept, line)
	if len(w.kept) > keptLines {
		w.kept = slices.Delete(w.kept, 0, 1)
	}
}

// Finish returns the kept lines, once nothing more will be written.
func (w *StderrTail) Finish() string {
	if len(w.partial) > 0 {
		w.endLine()
	}
	if w.crash != "" {
		return w.crash
	}
	return strings.Join(w.kept, "; ")
}

// OneLine puts text on one line, without the characters that could control a terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
}
