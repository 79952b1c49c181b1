package main

import (
	"io"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// byteBar is a progress bar that shows on a terminal only, and leaves no trace there.
type byteBar struct {
	progress *mpb.Progress
	bar      *mpb.Bar
}

// newByteBar starts a bar. A total of 0 is one that is not known.
func newByteBar(w io.Writer, name string, total int64) byteBar {
	amount, filler := decor.CountersKiloByte("% .1f / % .1f"), mpb.BarFillerBuilder(mpb.BarStyle())
	if total == 0 {
		amount, filler = decor.CurrentKiloByte("% .1f"), mpb.NopStyle()
	}
	progress := mpb.New(mpb.WithOutput(w), mpb.WithWidth(40))
	return byteBar{progress, progress.New(total, filler,
		mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name)),
		mpb.AppendDecorators(amount, decor.Name("  "), decor.AverageSpeed(decor.SizeB1000(0), "% .1f")),
	)}
}

func (b byteBar) add(bytes int64) { b.bar.IncrInt64(bytes) }

func (b byteBar) close() {
	b.bar.Abort(true)
	b.progress.Wait()
}
