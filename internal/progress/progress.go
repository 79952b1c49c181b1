// Package progress shows work as it runs: a bar on a terminal, and elsewhere a line for each phase.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"

	"github.com/dsort/dsort/internal/resultfile"
)

// Display shows one phase at a time. It is a cluster.Observer, and safe for concurrent use.
type Display struct {
	out      io.Writer
	terminal bool

	mu  sync.Mutex
	bar *Bar
}

// New returns a display that must be closed before anything else is written to the terminal.
func New(out io.Writer) *Display {
	f, isFile := out.(*os.File)
	return &Display{out: out, terminal: isFile && isatty.IsTerminal(f.Fd())}
}

// Phase ends the phase before, and starts one of about total bytes.
func (d *Display) Phase(name resultfile.PhaseName, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
	if d.terminal {
		d.bar = NewBar(d.out, fmt.Sprintf("%-8s", name), total)
	} else {
		fmt.Fprintf(d.out, "%s: %s\n", name, humanize.Bytes(uint64(total)))
	}
}

// Progress sets how many bytes of the phase are done.
func (d *Display) Progress(done int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bar != nil {
		d.bar.bar.SetCurrent(min(done, max(d.bar.total-1, 0))) // a full bar would end before its phase
	}
}

// Note writes a line, above the bar if there is one.
func (d *Display) Note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	out := d.out
	if d.bar != nil {
		out = d.bar.progress
	}
	fmt.Fprintln(out, text)
}

// Close takes the bar away. Another phase may follow.
func (d *Display) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBar()
}

func (d *Display) endBar() {
	if d.bar != nil {
		d.bar.Close()
		d.bar = nil
	}
}
