// Package progress shows a job as it runs.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Display shows a job as it runs, one phase at a time. It is safe for concurrent use.
// One that shows the workers too is a job.Watcher.
type Display interface {
	// Phase ends the phase before, and starts one of about total bytes.
	Phase(name resultfile.PhaseName, total int64)
	// Progress sets how many bytes of the phase are done.
	Progress(done int64)
	// Step is Phase for work that is counted in time. It names a step, the share of the work that was done before it,
	// and about how long the rest will take.
	Step(name string, done float64, left time.Duration)
	// Note writes a line.
	Note(text string)
	// Close must come before anything else is written to the terminal. Another phase may follow.
	Close()
}

type displayKey struct{}

// WithDisplay gives the jobs that run under ctx another display than [Lines]. Only a program that calls it links
// that display.
func WithDisplay(ctx context.Context, newDisplay func(io.Writer) Display) context.Context {
	return context.WithValue(ctx, displayKey{}, newDisplay)
}

// HasDisplay reports whether the program has chosen a display. The dsort command does, and a library's user cannot.
func HasDisplay(ctx context.Context) bool { return ctx.Value(displayKey{}) != nil }

// On returns the display that the program has chosen, or else [Lines].
func On(ctx context.Context, out io.Writer) Display {
	if newDisplay, ok := ctx.Value(displayKey{}).(func(io.Writer) Display); ok {
		return newDisplay(out)
	}
	return Lines(out)
}

// Lines returns a display that writes a line for each phase.
func Lines(out io.Writer) Display { return &lines{out: out} }

// Quiet returns a display that writes only notes.
func Quiet(out io.Writer) Display { return &lines{out: out, quiet: true} }

type lines struct {
	quiet bool
	mu    sync.Mutex
	out   io.Writer
	// lastStep is when a step was last shown, or the first one began.
	lastStep time.Time
}

// Step writes a line only every few seconds, since most steps are short.
func (l *lines) Step(name string, done float64, left time.Duration) {
	const interval = 5 * time.Second
	l.mu.Lock()
	defer l.mu.Unlock()
	if done == 0 {
		l.lastStep = time.Now()
	}
	if !l.quiet && time.Since(l.lastStep) >= interval {
		l.lastStep = time.Now()
		fmt.Fprintf(l.out, "%s, about %v left\n", name, left.Round(time.Second))
	}
}

func (l *lines) Phase(name resultfile.PhaseName, total int64) {
	if !l.quiet {
		l.Note(fmt.Sprintf("%s: %s", name, humanize.Bytes(uint64(total))))
	}
}

func (l *lines) Note(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(l.out, text)
}

func (*lines) Progress(int64) {}
func (*lines) Close()         {}
