package harness

import (
	"bytes"
	"context"
	"errors"

	"github.com/dsort/dsort/internal/mem"
)

// Primer does for each trial of `dsort bench` what prime does for a contestant. It follows the benchmark's progress
// lines: it touches memory while the clock is stopped, holds it, and frees it as the next trial begins.
type Primer struct {
	lab  *Lab
	size int64
	// release, unless nil, stops the touching and frees the memory.
	release func() error
	err     error
}

// NewPrimer returns a primer that holds its memory already, and must be closed.
func (l *Lab) NewPrimer(size int64) *Primer {
	p := &Primer{lab: l, size: size}
	<-p.hold()
	return p
}

func (p *Primer) hold() (touched <-chan struct{}) {
	ctx, stop := context.WithCancel(p.lab.Ctx)
	done := make(chan struct{})
	var memory []byte
	var err error
	go func() {
		defer close(done)
		if memory, err = touch(ctx, p.size); ctx.Err() != nil {
			err = nil // a trial that begins early makes do with what has been touched
		}
	}()
	p.release = func() error {
		stop()
		<-done
		return errors.Join(err, mem.Free(memory))
	}
	return done
}

// Write takes whole progress lines.
func (p *Primer) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		switch {
		case bytes.HasPrefix(line, []byte("sample:")), bytes.HasPrefix(line, []byte("sort:")):
			_ = p.Close() // the last call returns any error
		case bytes.HasPrefix(line, []byte("validate:")) && p.release == nil:
			p.hold()
		}
	}
	return len(lines), nil
}

// Close frees what the primer holds.
func (p *Primer) Close() error {
	if p.release != nil {
		p.err = errors.Join(p.err, p.release())
		p.release = nil
	}
	return p.err
}
