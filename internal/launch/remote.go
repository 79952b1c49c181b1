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
	copyChunk     = 256 << 10
	maxNoise      = 1 << 20 // bytes that a login may print
)

// bootstrap is what a host's sh reads from stdin. The command line is only "sh", which every login
// shell reads alike, so no path or argument ever meets csh or fish.
//
//go:embed bootstrap.sh
var bootstrap string

// build is this executable.
type build struct {
	path, sum string
	content   []byte
}

// fleet is what the hosts of one list share.
type fleet struct {
	build
	connecting chan struct{}
	timeout    time.Duration
	bySSH      bool
}

// remote reaches a host through a program that runs sh there.
type remote struct {
	*fleet
	shell func() *exec.Cmd
	// starting lets one process start at a time, so that only the first copies the executable.
	starting chan struct{}
	// failed is why the last start failed, and when. Those that waited for it need not try too.
	failed   error
	failedAt time.Time
}

func newFleet() (*fleet, error) {
	path, err := self()
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read this program's own file: %w", err)
	}
	return &fleet{
		build:      build{path: path, sum: fmt.Sprintf("%x", sha256.Sum256(content)), content: content},
		connecting: make(chan struct{}, maxConnecting), timeout: answerTimeout,
	}, nil
}

func (f *fleet) host(name string, shell func() *exec.Cmd) *Host {
	return &Host{Name: name, remote: &remote{fleet: f, shell: shell, starting: make(chan struct{}, 1)}}
}

func (r *remote) start(ctx context.Context, name string, command Command) (*Process, error) {
	asked := time.Now()
	for _, turn := range []chan struct{}{r.starting, r.connecting} {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return nil, &Error{Host: name, Err: context.Cause(ctx)}
		}
	}
	if r.failedAt.After(asked) {
		return nil, r.failed
	}
	p, err := r.connect(ctx, name, command)
	if err != nil && ctx.Err() == nil {
		r.failed, r.failedAt = err, time.Now()
	}
	return p, err
}

func (r *remote) connect(ctx context.Context, name string, command Command) (*Process, error) {
	p, err := startProcess(name, r.shell(), command.Stderr)
	if err != nil {
		return nil, err
	}
	p.onlyConnects = r.bySSH
	keep := context.AfterFunc(ctx, func() { closeAll(p.stdin, p.stdout) })
	err = (&handshake{fleet: r.fleet, Process: p, mark: "dsort-" + rand.Text()}).run(command.Args)
	if !keep() {
		err = context.Cause(ctx)
	}
	if err == nil {
		return p, nil
	}
	failure := &Error{Host: name, Err: err}
	grace := killGrace // for the script to remove half a copy
	if errors.Is(err, os.ErrDeadlineExceeded) {
		failure.Err, grace = fmt.Errorf("no answer within %v", r.timeout), 0
	} else if ctx.Err() != nil {
		grace = time.Second
	}
	if exit, ok := errors.AsType[*Error](p.stopWithin(grace)); ok {
		if failure.Words = exit.Words; errors.Is(err, errHungUp) {
			failure.Err = explainLogin(exit.Err)
		}
	}
	return nil, failure
}

var errHungUp = errors.New("the connection ended before a shell answered; the account must be able to run sh")

// handshake is the launcher's side of the bootstrap script. It sends nothing that the script has
// not asked for, since sh may read ahead.
type handshake struct {
	*fleet
	*Process
	// mark sets the script's answers apart from what a login prints.
	mark string
}

func (h *handshake) run(args []string) error {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsRune(arg, 0) }) {
		return errors.New("an argument holds a NUL byte")
	}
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
	if err == nil && answer != "starts" {
		return fmt.Errorf("unexpected answer %.80q", answer)
	}
	return cmp.Or(err, h.stdin.SetDeadline(time.Time{}), h.stdout.SetDeadline(time.Time{}))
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
		if noise += len(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
	return "", fmt.Errorf("the login prints over %d bytes; keep it quiet when it has no terminal", maxNoise)
}

// goArch translates what uname -m prints, where Go has another name.
var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm", "loongarch64": "loong64"}

// checkPlatform refuses a host whose uname -sm says that it cannot run a build for goos and goarch.
func checkPlatform(uname, goos, goarch string) error {
	system, machine, _ := strings.Cut(strings.ToLower(printable(uname)), " ")
	if machine = cmp.Or(goArch[machine], machine); system == goos && machine == goarch {
		return nil
	}
	return fmt.Errorf("it is %s/%s, and this program is built for %s/%s; launch from a host of its kind, or start its workers by hand",
		system, machine, goos, goarch)
}
