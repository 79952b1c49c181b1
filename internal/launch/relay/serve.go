package relay

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os/exec"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

// Serve is a relay. It takes commands until in or ctx ends, and returns once its programs have ended too. If in ends,
// so does the stdin of each program.
func Serve(ctx context.Context, in io.Reader, out io.Writer) {
	session, connected := link.Multiplex(yamux.Server, in, out)
	var programs sync.WaitGroup
	for {
		control, controlErr := session.AcceptStreamWithContext(ctx)
		data, dataErr := session.AcceptStreamWithContext(ctx)
		if controlErr != nil || dataErr != nil {
			break
		}
		programs.Add(1)
		done := sync.OnceFunc(programs.Done)
		go func() {
			defer done()
			run(ctx, connected, control, data, done)
		}()
	}
	// A connection that is blocked must not hold up the end, and one that has ended takes no more commands either.
	go func() { _ = session.GoAway() }()
	programs.Wait()
	parallel.Pause(connected, process.KillGrace) // this leaves time for the last reports to be written
}

// run starts one program, and carries its streams. It ignores their errors, which mean that the launcher has gone.
// It calls leave if the relay need not wait for the program.
func run(ctx, connected context.Context, control, data net.Conn, leave func()) {
	defer func() { _ = errors.Join(control.Close(), data.Close()) }()
	orders, reports := gob.NewDecoder(control), gob.NewEncoder(control)
	var command Command
	if orders.Decode(&command) != nil {
		return
	}
	if command.Via != nil {
		// The signal that ends ctx is for this machine. A program elsewhere goes on, and waits for a successor.
		defer context.AfterFunc(ctx, leave)()
	}
	p, err := command.start(connected)
	_ = reports.Encode(reportOf(err))
	if err != nil {
		return
	}
	go func() {
		if stop := false; orders.Decode(&stop) == nil {
			_ = p.Stop(0) // the call below gets the same error
		}
	}()
	go func() {
		_, _ = io.Copy(p, data)
		if errors.Is(context.Cause(connected), link.ErrGoodbye) {
			_, _ = io.WriteString(p, "\n"+link.Goodbye+"\n")
		}
		process.ClosePipes(p.Stdin)
		_, _ = io.Copy(io.Discard, data)
	}()
	_, _ = io.Copy(data, p)
	_, _ = io.Copy(io.Discard, p) // srun passes no goodbye on once its output is closed
	_ = data.Close()
	_ = reports.Encode(reportOf(p.Stop(process.CleanUpGrace)))
}

func (c Command) start(ctx context.Context) (_ *process.Process, err error) {
	if via := c.Via; via != nil {
		c.Via = nil
		return New(via.Timeout).Start(ctx, via.dial, c)
	}
	if c.Program == "" {
		if c.Program, err = process.Self(); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(c.Program, c.Args...)
	cmd.Env = c.Env
	return process.Start(cmd)
}

func reportOf(err error) report {
	if exit, ok := errors.AsType[*process.ExitError](err); ok {
		return report{Failure: exit.Err.Error(), Stderr: exit.Stderr}
	} else if err != nil {
		return report{Failure: err.Error()}
	}
	return report{}
}
