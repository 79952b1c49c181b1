package launch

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
	"time"

	"al.essio.dev/pkg/shellescape"
)

const (
	// maxConnecting stays under the 10 unauthenticated connections at which an sshd, a jump host's
	// above all, starts to drop them.
	maxConnecting = 8
	// answerTimeout bounds a login, and each step after it.
	answerTimeout = 30 * time.Second
	// scriptGrace is the time for the script to remove half a copy.
	scriptGrace = 5 * time.Second
	copyChunk   = 256 << 10
	maxNoise    = 1 << 20 // bytes that a login may print
)

// bootstrap is what a host's sh reads from stdin. The command line is only "sh", which every login
// shell reads alike, so no path or argument ever meets csh or fish.
//
//go:embed bootstrap.sh
var bootstrap string

// installer starts this program on other hosts.
type installer struct {
	builds     []*build
	connecting chan struct{}
	timeout    time.Duration
}

// newInstaller takes the paths of builds that go before this process's own.
func newInstaller(remoteBinaries []string) (*installer, error) {
	builds, err := loadBuilds(remoteBinaries)
	return &installer{builds: builds, connecting: make(chan struct{}, maxConnecting), timeout: answerTimeout}, err
}

// host returns a host that is reached through a program which runs sh there.
func (in *installer) host(name string, shell func() *exec.Cmd) *Host {
	return &Host{Name: name, start: func(ctx context.Context, args ...string) (*process, error) {
		return in.start(ctx, shell(), args)
	}}
}

func (in *installer) start(ctx context.Context, shell *exec.Cmd, args []string) (*process, error) {
	select {
	case in.connecting <- struct{}{}:
		defer func() { <-in.connecting }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return in.connect(ctx, shell, args)
}

func (in *installer) connect(ctx context.Context, shell *exec.Cmd, args []string) (*process, error) {
	p, err := startProcess(shell)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { closeAll(p.stdin, p.stdout) })
	err = (&handshake{installer: in, process: p, mark: "dsort-" + rand.Text()}).run(args)
	grace := scriptGrace
	switch {
	case !keep():
		err, grace = context.Cause(ctx), killGrace
	case errors.Is(err, os.ErrDeadlineExceeded):
		err, grace = fmt.Errorf("no answer within %v", in.timeout), 0
	case err == nil:
		return p, nil
	}
	exit, failed := errors.AsType[*ExitError](p.stop(grace))
	if !failed {
		return nil, err
	}
	if errors.Is(err, errHungUp) {
		err = explainLogin(exit.Err)
	}
	return nil, &ExitError{Err: err, Stderr: exit.Stderr}
}

var errHungUp = errors.New("the connection ended before a shell answered; the account must be able to run sh")

// handshake is the launcher's side of the bootstrap script. It sends nothing that the script has
// not asked for, since sh may read ahead.
type handshake struct {
	*installer
	*process
	// mark sets the script's answers apart from what a login prints.
	mark string
}

func (h *handshake) run(args []string) error {
	uname, err := h.ask([]byte(bootstrap + "introduce " + h.mark + "\n"))
	if err != nil {
		return err
	}
	b, err := buildFor(h.builds, platformOf(uname))
	if err != nil {
		return err
	}
	call := append([]string{"bootstrap", b.path, b.sum, fmt.Sprint(len(b.content)), b.loader}, args...)
	answer, err := h.ask([]byte(shellescape.QuoteCommand(call) + "; exit\n"))
	switch answer {
	case "lacks the loader":
		return fmt.Errorf("it lacks %s, the C library that this build needs; %s", b.loader, howToBuild(b.platform))
	case "lacks the program":
		answer, err = h.ask(b.content)
	}
	if err != nil {
		return err
	}
	if answer != "starts" {
		return fmt.Errorf("unexpected answer %.80q", answer)
	}
	return errors.Join(h.stdin.SetDeadline(time.Time{}), h.stdout.SetDeadline(time.Time{}))
}

func (h *handshake) ask(data []byte) (answer string, _ error) {
	if err := h.send(data); err != nil {
		return "", err
	}
	return h.receive()
}

func (h *handshake) send(data []byte) error {
	for chunk := range slices.Chunk(data, copyChunk) {
		if err := h.stdin.SetDeadline(time.Now().Add(h.timeout)); err != nil {
			return err
		}
		if _, err := h.stdin.Write(chunk); errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		} else if err != nil {
			return errHungUp
		}
	}
	return nil
}

func (h *handshake) receive() (string, error) {
	if err := h.stdout.SetDeadline(time.Now().Add(h.timeout)); err != nil {
		return "", err
	}
	for noise := 0; noise < maxNoise; {
		line, err := h.lines.ReadSlice('\n')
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
