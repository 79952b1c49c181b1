//go:build linux && cluster

package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

// hangTimeout bounds every command and wait. Only a hang comes near it, even on a busy machine.
const hangTimeout = 2 * time.Minute

const token = "a token for tests alone"

// dsort is the program under test, and anagrams a user's MapReduce program, at paths that every host sees.
// packImage makes container images.
var dsort, anagrams, packImage string

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == smallBuffersFlag {
		fmt.Fprintln(os.Stderr, execWithSmallBuffers(os.Args[2:]))
		os.Exit(1)
	}
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "dsort-build")
	if err != nil {
		return err
	}
	dsort = filepath.Join(dir, "dsort")
	anagrams = filepath.Join(dir, "anagrams")
	packImage = filepath.Join(dir, "image")
	build := exec.Command("go", "build", "-trimpath", "-o", dir,
		"../../cmd/dsort", "../../examples/anagrams", "../../tools/image")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return errors.Join(fmt.Errorf("%w: %s", err, output), os.RemoveAll(dir))
	}
	m.Run()
	return os.RemoveAll(dir)
}

func must(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T, options testhosts.Options) *testhosts.Cluster {
	t.Helper()
	c, err := testhosts.New(options)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

// await returns once there is no more error.
func await(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(hangTimeout); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

// awaitShuffle returns once records leave the host. Behind a slow link, many more are still to go.
func awaitShuffle(t *testing.T, h *testhosts.Host, bytes int64) {
	t.Helper()
	before := sent(t, h, testhosts.First)
	await(t, func() error {
		if now := sent(t, h, testhosts.First) - before; now < bytes {
			return fmt.Errorf("%s has sent only %d bytes", h.Name, now)
		}
		return nil
	})
}

func sent(t *testing.T, h *testhosts.Host, network testhosts.Network) int64 {
	t.Helper()
	bytes, err := h.Sent(network)
	must(t, err)
	return bytes
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func readTrial(t *testing.T, path string) *resultfile.Trial {
	t.Helper()
	file, err := resultfile.Read(path, nil)
	must(t, err)
	if len(file.Trials) != 1 {
		t.Fatalf("%s holds %d trials", path, len(file.Trials))
	}
	return &file.Trials[0]
}

// output is a stream that can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// process is a command on a host. Its output is logged if the test fails.
type process struct {
	t              *testing.T
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

func start(t *testing.T, h *testhosts.Host, env []string, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	p := &process{t: t, cmd: h.Command(ctx, program, args...), done: make(chan struct{})}
	p.name = fmt.Sprint(h.Name, ": ", filepath.Base(program), args)
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.Env = append(p.cmd.Env, env...)
	p.cmd.SysProcAttr.Setpgid = true
	must(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		defer cancel()
		_ = p.cmd.Wait() // wantExit reads the state
	}()
	t.Cleanup(func() {
		<-p.done
		if t.Failed() || testing.Verbose() {
			t.Logf("%s: %v\n%s%s", p.name, p.cmd.ProcessState, &p.stdout, &p.stderr)
		}
	})
	return p
}

// wantExit waits for the process, and returns its stderr.
func (p *process) wantExit(code int) string {
	p.t.Helper()
	<-p.done
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s: %v, want exit status %d", p.name, p.cmd.ProcessState, code)
	}
	return p.stderr.String()
}

// whileStopped stops the process while it brings a fault, so that the job cannot end first on a busy machine.
func (p *process) whileStopped(bring func()) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	defer func() { must(p.t, p.cmd.Process.Signal(syscall.SIGCONT)) }()
	bring()
}

func (p *process) awaitText(stream *output, text string) {
	p.t.Helper()
	for ended := false; !strings.Contains(stream.String(), text); {
		if ended {
			p.t.Fatalf("%s ended without saying %q", p.name, text)
		}
		select {
		case <-p.done:
			ended = true
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *process) firstLine() string {
	p.t.Helper()
	p.awaitText(&p.stdout, "\n")
	line, _, _ := strings.Cut(p.stdout.String(), "\n")
	return line
}
