// Package install starts this program on a host that has nothing but a shell.
package install

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/dsort/dsort/internal/launch/process"
)

const (
	// MaxConnecting stays under the 10 unauthenticated connections at which an sshd, a jump host's
	// above all, starts to drop them.
	MaxConnecting = 8
	// answerTimeout bounds a login, and each step after it.
	answerTimeout = 30 * time.Second
	// queuedTurn is how long a shell that may be queued keeps others from starting. Nodes then get ready together.
	queuedTurn = time.Second
	// scriptGrace is the time for the script to remove half a copy.
	scriptGrace = 5 * time.Second
	copyChunk   = 256 << 10
	maxNoise    = 1 << 20 // bytes that a login may print
	// sshFailed is the exit code by which ssh tells its own failure from the command's.
	sshFailed = 255
)

// bootstrap is what a host's sh reads from stdin. The command line is only "sh", which every login
// shell reads alike, so no path or argument ever meets csh or fish.
//
//go:embed bootstrap.sh
var bootstrap string

// Installer starts this program on other hosts, to which it first copies the program if need be.
type Installer struct {
	builds     []*build
	connecting chan struct{}
	timeout    time.Duration
}

// New returns an installer that prefers the builds at the given paths to this process's own.
func New(remoteBinaries []string) (*Installer, error) {
	builds, err := loadBuilds(remoteBinaries)
	return &Installer{builds: builds, connecting: make(chan struct{}, MaxConnecting), timeout: answerTimeout}, err
}

// Shell is a way to run sh on some host.
type Shell struct {
	Start func() (*process.Process, error)
	// Queued, unless zero, is how long a scheduler may hold the shell back before it runs.
	Queued time.Duration
	// Copy, unless empty, is a URL that the host tries before it asks this process for the program.
	Copy string
}

// Start runs shell, a command that runs sh on some host, and returns once that sh has become this program.
func (in *Installer) Start(ctx context.Context, shell *exec.Cmd, args ...string) (*process.Process, error) {
	return in.StartIn(ctx, Shell{Start: func() (*process.Process, error) { return process.Start(shell) }}, args...)
}

// StartIn is Start for any Shell.
func (in *Installer) StartIn(ctx context.Context, shell Shell, args ...string) (*process.Process, error) {
	select {
	case in.connecting <- struct{}{}:
		endTurn := sync.OnceFunc(func() { <-in.connecting })
		defer endTurn()
		if shell.Queued > 0 {
			defer time.AfterFunc(queuedTurn, endTurn).Stop()
		}
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p, err := shell.Start()
	if err != nil {
		return nil, err
	}
	keepPipes := context.AfterFunc(ctx, func() { process.ClosePipes(p.Stdin, p.Stdout) })
	h := &handshake{Installer: in, Process: p, mark: "dsort-" + rand.Text(), wait: max(in.timeout, shell.Queued)}
	err = h.run(shell.Copy, args)
	grace := scriptGrace
	switch {
	case !keepPipes():
		err = context.Cause(ctx)
		grace = process.KillGrace
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no answer within %v", h.wait)
		if h.wait == shell.Queued {
			err = fmt.Errorf("%w; if the node takes longer to get ready, raise --join-timeout", err)
		}
		grace = 0
	case err == nil:
		return p, nil
	}
	exit, failed := errors.AsType[*process.ExitError](p.Stop(grace))
	if !failed {
		return nil, err
	}
	if errors.Is(err, errHungUp) {
		err = explainLogin(exit.Err)
	}
	return nil, &process.ExitError{Err: err, Stderr: exit.Stderr}
}

func explainLogin(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == sshFailed {
		return errors.New("ssh to it must work without a prompt")
	}
	return err
}

var errHungUp = errors.New("the connection ended before a shell answered; the account must be able to run sh")

// handshake is this process's side of the bootstrap script. It sends nothing that the script has
// not asked for, since sh may read ahead.
type handshake struct {
	*Installer
	*process.Process
	// mark sets the script's answers apart from what a login prints.
	mark string
	// wait bounds the next answer.
	wait time.Duration
}

func (h *handshake) run(url string, args []string) error {
	uname, err := h.ask([]byte(bootstrap + "introduce " + h.mark + "\n"))
	if err != nil {
		return err
	}
	h.wait = h.timeout
	b, err := buildFor(h.builds, platformOf(uname))
	if err != nil {
		return err
	}
	command := append([]string{"bootstrap", b.path, b.sum, fmt.Sprint(len(b.content)), b.loader, url}, args...)
	answer, err := h.ask([]byte(shellescape.QuoteCommand(command) + "; exit\n"))
	switch answer {
	case "lacks the loader":
		return &UnfitError{
			fmt.Sprintf("it lacks %s, the C library that this build needs; %s", b.loader, howToBuild(b.platform)),
		}
	case "lacks the program":
		answer, err = h.ask(b.content)
	}
	if err != nil {
		return err
	}
	if answer != "starts" {
		return fmt.Errorf("unexpected answer %.80q", answer)
	}
	return errors.Join(h.Stdin.SetDeadline(time.Time{}), h.Stdout.SetDeadline(time.Time{}))
}

func (h *handshake) ask(data []byte) (answer string, _ error) {
	if err := h.send(data); err != nil {
		return "", err
	}
	return h.receive()
}

func (h *handshake) send(data []byte) error {
	for chunk := range slices.Chunk(data, copyChunk) {
		if err := h.Stdin.SetDeadline(time.Now().Add(h.timeout)); err != nil {
			return err
		}
		if _, err := h.Stdin.Write(chunk); errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		} else if err != nil {
			return errHungUp
		}
	}
	return nil
}

func (h *handshake) receive() (string, error) {
	if err := h.Stdout.SetDeadline(time.Now().Add(h.wait)); err != nil {
		return "", err
	}
	for noise := 0; noise < maxNoise; {
		line, err := h.ReadSlice('\n')
		if answer, ok := bytes.CutPrefix(line, []byte(h.mark)); ok && err == nil {
			return strings.TrimSpace(string(answer)), nil
		}
		if errors.Is(err, io.EOF) {
			return "", errHungUp
		}
		noise += len(line)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
	return "", fmt.Errorf("the login prints over %d bytes; keep it quiet when it has no terminal", maxNoise)
}
