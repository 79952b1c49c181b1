package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/resultfile"
)

// bar is a progress bar that shows on a terminal only, and leaves no trace there.
type bar struct {
	progress *mpb.Progress
	bar      *mpb.Bar
	total    int64
}

// newBar starts a bar. A total of 0 is one that is not known.
func newBar(w io.Writer, name string, total int64) *bar {
	filler, start := mpb.BarFillerBuilder(mpb.BarStyle()), time.Now()
	if total == 0 {
		filler = mpb.NopStyle()
	}
	progress := mpb.New(mpb.WithOutput(w), mpb.WithWidth(40))
	text := func(s decor.Statistics) string { return amounts(s.Current, total, time.Since(start)) }
	return &bar{progress, progress.New(total, filler,
		mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(decor.Any(text)),
	), total}
}

// amounts is the text after a bar, in the units of the reports.
func amounts(done, total int64, took time.Duration) string {
	text := humanize.Bytes(uint64(done))
	if total > 0 {
		text += " / " + humanize.Bytes(uint64(total))
	}
	if done > 0 && took > 0 {
		text += "  " + humanize.Bytes(uint64(float64(done)/took.Seconds())) + "/s"
	}
	return text
}

func (b *bar) add(bytes int64) { b.bar.IncrInt64(bytes) }

func (b *bar) close() {
	b.bar.Abort(true)
	b.progress.Wait()
}

// newDisplay returns bars for a terminal, and lines for anything else.
func newDisplay(out io.Writer) cli.Display {
	if f, isFile := out.(*os.File); isFile && isatty.IsTerminal(f.Fd()) {
		return &barDisplay{out: out}
	}
	return cli.Lines(out)
}

// barDisplay shows each phase as a bar, with notes above it.
type barDisplay struct {
	out io.Writer

	mu      sync.Mutex
	current *bar
}

func (d *barDisplay) Phase(name resultfile.PhaseName, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
	d.current = newBar(d.out, fmt.Sprintf("%-8s", name), total)
}

func (d *barDisplay) Progress(done int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		d.current.bar.SetCurrent(min(done, max(d.current.total-1, 0))) // a full bar would end before its phase
	}
}

func (d *barDisplay) Note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	out := d.out
	if d.current != nil {
		out = d.current.progress
	}
	fmt.Fprintln(out, text)
}

func (d *barDisplay) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
}

func (d *barDisplay) endBar() {
	if d.current != nil {
		d.current.close()
		d.current = nil
	}
}
