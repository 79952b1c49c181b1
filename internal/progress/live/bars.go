// Package live draws the progress of a command on a terminal.
package live

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/progress"
)

// Bar is a progress bar that shows on a terminal only, and leaves no trace there.
type Bar struct {
	progress *mpb.Progress
	bar      *mpb.Bar
	total    int64
}

// NewBar starts a bar, with a line below it for each filler. A total of 0 means that it is not known.
func NewBar(w io.Writer, name string, total int64, below ...mpb.BarFiller) *Bar {
	start := time.Now()
	return newBar(w, name, total, func(done int64) string { return amounts(done, total, time.Since(start)) }, below...)
}

func newBar(w io.Writer, name string, total int64, text func(done int64) string, below ...mpb.BarFiller) *Bar {
	filler := mpb.BarFillerBuilder(mpb.BarStyle())
	if total == 0 {
		filler = mpb.NopStyle()
	}
	if !movesCursor(w) {
		w = io.Discard
	}
	progress := mpb.New(mpb.WithOutput(w), mpb.WithWidth(28))
	return &Bar{progress, progress.New(total, filler,
		mpb.BarRemoveOnComplete(),
		mpb.BarBtmExtender(below...),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string { return text(s.Current) })),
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
	if left, known := TimeLeft(done, total, took); known {
		text += fmt.Sprintf("  %v left", left.Round(time.Second))
	}
	return text
}

// TimeLeft estimates the rest of a phase from its mean rate so far.
func TimeLeft(done, total int64, took time.Duration) (_ time.Duration, known bool) {
	const minShare = 0.01 // An estimate from less would be noise.
	share := float64(done) / float64(max(total, 1))
	if total == 0 || share < minShare || took < time.Second {
		return 0, false
	}
	return time.Duration(float64(took) * max(1/share-1, 0)), true
}

// Add counts bytes as done.
func (b *Bar) Add(bytes int64) { b.bar.IncrInt64(bytes) }

// Close removes the bar.
func (b *Bar) Close() {
	b.bar.Abort(true)
	b.progress.Wait()
}

// movesCursor reports whether out is a terminal that understands the codes with which bars are drawn.
func movesCursor(out io.Writer) bool {
	f, isFile := out.(*os.File)
	return isFile && isatty.IsTerminal(f.Fd()) && os.Getenv("TERM") != "dumb"
}

// NewDisplay returns bars for a terminal, and lines for anything else.
func NewDisplay(out io.Writer) progress.Display {
	if movesCursor(out) {
		return &barDisplay{out: out}
	}
	return progress.Lines(out)
}

// barDisplay shows each phase as a bar, with notes above it and the hosts below.
type barDisplay struct {
	out io.Writer

	mu      sync.Mutex
	current *Bar
	began   time.Time
	// below holds the lines under the bar. The bar's own goroutine reads it.
	below atomic.Pointer[[]string]
}

func (d *barDisplay) Phase(name resultfile.PhaseName, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
	d.below.Store(&[]string{})
	below := make([]mpb.BarFiller, liveLines)
	for i := range below {
		below[i] = mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) (err error) {
			if lines := *d.below.Load(); i < len(lines) {
				_, err = fmt.Fprintln(w, runewidth.Truncate(lines[i], s.AvailableWidth-1, ""))
			}
			return err
		})
	}
	d.current = NewBar(d.out, fmt.Sprintf("%-8s", name), total, below...)
	d.began = time.Now()
}

func (d *barDisplay) Step(name string, done float64, left time.Duration) {
	const steps = 1000
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
	end := time.Now().Add(left)
	d.current = newBar(d.out, fmt.Sprintf("%-30s", name), steps, func(int64) string {
		return fmt.Sprintf("about %v left", max(time.Until(end), time.Second).Round(time.Second))
	})
	d.current.bar.SetCurrent(min(int64(done*steps), steps-1))
}

func (d *barDisplay) Watch(s job.Snapshot) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		took := time.Since(d.began)
		left, known := TimeLeft(d.current.bar.Current(), d.current.total, took)
		d.below.Store(new(append([]string{phasesLine(s, took, left, known)}, hostLines(HostsOf(s))...)))
	}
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
		d.current.Close()
		d.current = nil
	}
}
