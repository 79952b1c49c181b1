package progress

import (
	"io"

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
	amount, filler := decor.CountersKiloByte("% .1f / % .1f"), mpb.BarFillerBuilder(mpb.BarStyle())
	if total == 0 {
		amount, filler = decor.CurrentKiloByte("% .1f"), mpb.NopStyle()
	}
	progress := mpb.New(mpb.WithOutput(w), mpb.WithWidth(40))
	return &Bar{progress, progress.New(total, filler,
		mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(amount, decor.Name("  "), decor.AverageSpeed(decor.SizeB1000(0), "% .1f")),
	), total}
}

// Add moves the bar on.
func (b *Bar) Add(bytes int64) { b.bar.IncrInt64(bytes) }

// Close removes the bar.
func (b *Bar) Close() {
	b.bar.Abort(true)
	b.progress.Wait()
}
