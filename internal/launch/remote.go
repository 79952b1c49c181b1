package launch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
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

// installer starts this executable on other hosts, which all share one.
type installer struct {
	path, sum  string
	content    []byte
	connecting chan struct{}
	timeout    time.Duration
}

func newInstaller() (*installer, error) {
	path, err := self()
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read this program's own file: %w", err)
	}
	return &installer{
		path: path, sum: fmt.Sprintf("%x", sha256.Sum256(content)), content: content,
		connecting: make(chan struct{}, maxConnecting), timeout: answerTimeout,
	}, nil
}

// host returns a host that is reached through a program which runs sh there.
func (in *installer) host(name string, shell func() *exec.Cmd) *Host {
	return &Host{Name: name, start: func(ctx context.Context, args ...string) (*process, error) {
		select {
		case in.connecting <- struct{}{}:
			defer func() { <-in.connecting }()
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return in.connect(ctx, shell(), args)
	}}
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
	call := append([]string{"bootstrap", h.mark, h.path, h.sum, fmt.Sprint(len(h.content))}, args...)
	if err := h.send([]byte(bootstrap + shellescape.QuoteCommand(call) + "; exit\n")); err != nil {
		return err
	}
	answer, err := h.receive()
	if platform, lacks := strings.CutPrefix(answer, "lacks "); lacks {
		if err := checkPlatform(platform, runtime.GOOS, runtime.GOARCH); err != nil {
			return err
		}
		if err := h.send(h.content); err != nil {
			return err
		}
		answer, err = h.receive()
	}
	if err != nil {
		return err
	}
	if answer != "starts" {
		return fmt.Errorf("unexpected answer %.80q", answer)
	}
	return errors.Join(h.stdin.SetDeadline(time.Time{}), h.stdout.SetDeadline(time.Time{}))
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

// goArch translates what uname -m prints, where Go has another name.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm", "loongarch64": "loong64",
}

// checkPlatform refuses a host whose uname -sm says that it cannot run a build for goos and goarch.
func checkPlatform(uname, goos, goarch string) error {
	system, machine, _ := strings.Cut(strings.ToLower(printable(uname)), " ")
	machine = cmp.Or(goArch[machine], machine)
	if system == goos && machine == goarch {
		return nil
	}
	return fmt.Errorf("it is %s/%s, and this program is built for %s/%s; "+
		"launch from a host of its kind, or start its workers by hand", system, machine, goos, goarch)
}
