package progress

import (
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// Bar is a progress bar that shows on a terminal only, and leaves no trace there.
type Bar struct {
	progress *mpb.Progress
	bar      *mpb.Bar
	total    int64
}

// NewBar starts a bar. A total of 0 is one that is not known.
func NewBar(w io.Writer, name string, total int64) *Bar {
	filler, start := mpb.BarFillerBuilder(mpb.BarStyle()), time.Now()
	if total == 0 {
		filler = mpb.NopStyle()
	}
	progress := mpb.New(mpb.WithOutput(w), mpb.WithWidth(40))
	return &Bar{progress, progress.New(total, filler,
		mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string { return amounts(s.Current, total, time.Since(start)) })),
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

// Add moves the bar on.
func (b *Bar) Add(bytes int64) { b.bar.IncrInt64(bytes) }

// Close removes the bar.
func (b *Bar) Close() {
	b.bar.Abort(true)
	b.progress.Wait()
}
