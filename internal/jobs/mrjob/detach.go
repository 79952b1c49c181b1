package mrjob

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// errFinished is the cause that ends an attempt which has succeeded.
var errFinished = errors.New("the task has finished")

// detach calls code on a goroutine of its own, and then done with its error, its panic, or errFinished.
func detach(code func() error, done func(error)) {
	go func() {
		err := errors.New("the job's code ended its goroutine")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic at %s: %v", panicSite(), value)
			}
			done(err)
		}()
		err = code()
		if err == nil {
			err = errFinished
		}
	}()
}

// panicSite returns the innermost line outside the runtime that led to the panic being recovered.
func panicSite() string {
	var stack [32]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(3, stack[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}

// gate stops an abandoned goroutine from using files and memory that its attempt has since released.
type gate struct {
	ctx context.Context
	mu  sync.Mutex
}

// pass calls use, unless the context has ended. It must not call the job's code.
func (g *gate) pass(use func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := context.Cause(g.ctx); err != nil {
		return err
	}
	return use()
}

// awaitLast waits for a use that is under way. It must be called after the context has ended, so no other can begin.
func (g *gate) awaitLast() { _ = g.pass(nil) }
