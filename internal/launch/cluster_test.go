package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/mem"
)

// startLocal starts a cluster that the test must close.
func startLocal(t *testing.T, workers int, paths Paths) (*Cluster, error) {
	c := &Cluster{Site: Site{Paths: paths, AgentsInProcess: true}, Note: ignore}
	return c, c.Start(t.Context(), workers, nil)
}

func TestTheLastAgentRemovesTheDirectoriesThatWereMade(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "new", "caf\xe9 \"\n")
	c, err := startLocal(t, 2, Paths{Dirs: []string{dir}})
	must(t, err)
	for _, a := range c.Agents {
		must(t, os.WriteFile(a.Data.Join("data")[0], nil, 0o666))
		if len(a.Missing) != 2 || !slices.Equal(a.GivenDirs, []string{dir}) {
			t.Errorf("of %q, %q were missing", a.GivenDirs, a.Missing)
		}
	}
	must(t, c.Close(t.Context(), nil))
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestRefusals(t *testing.T) {
	root := t.TempDir()
	for want, paths := range map[string]Paths{
		"lies inside, an input": {Dirs: []string{root + "/x"}, Inputs: []string{root}},
		"; mount it":            {Inputs: []string{root + "/none"}, InputAdvice: "mount it"},
	} {
		c, err := startLocal(t, 1, paths)
		wantError(t, c.Close(t.Context(), err), want)
		if !IsReported(err) {
			t.Errorf("got %#v", err)
		}
	}
}

func TestOneMachineUnderTwoNamesCountsOnce(t *testing.T) {
	var notes []string
	c := &Cluster{Site: Site{Slurm: true}, Note: func(text string) { notes = append(notes, text) }}
	c.JoinTimeout = time.Minute
	alias := localHost()
	alias.Name = "alias"
	c.startOnePerMachine(t.Context(), []*Host{localHost(), alias}, 2)
	must(t, c.Close(t.Context(), c.Failures()))
	want := []string{"warning: alias is the same machine as localhost, so it counts once"}
	if len(c.Agents) != 1 || !slices.Equal(notes, want) {
		t.Errorf("%d agents, and the notes %q", len(c.Agents), notes)
	}
}

func TestANewCallCancelsTheOneBefore(t *testing.T) {
	c, err := startLocal(t, 1, Paths{})
	must(t, err)
	fifo, a := newFIFO(t), c.Agents[0]
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := workMethod.Call(ctx, a, workRequest{Args: act("linger", fifo)})
		ended <- err
	}()
	_, rest := awaitLinger(t, fifo)
	cancel()
	wantError(t, <-ended, "canceled")
	_, err = Method[None, None]("dance").Call(t.Context(), a, None{})
	wantError(t, err, `no method "dance"`)
	wantCleanEnd(t, rest)
	must(t, c.Close(t.Context(), nil))
}

func TestALostAgent(t *testing.T) {
	silent, writer := io.Pipe()
	defer func() { must(t, writer.Close()) }()
	for want, stdout := range map[string]io.Reader{
		"its last words":  strings.NewReader("Welcome!\n{}\n"),
		"is no message":   strings.NewReader("{}\nWelcome!\n"),
		"no word from it": silent,
	} {
		patience := time.Minute
		if stdout == silent {
			patience = time.Millisecond
		}
		stop := func(time.Duration) error { return errors.New("its last words") }
		c := newClient(connection{io.Discard, stdout, stop}, patience, func(message) {}, nil)
		_, err := c.call(t.Context(), "claim", nil)
		if !isLost(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnInterruptedCloseGivesUpOnASilentAgent(t *testing.T) {
	silent, writer := io.Pipe()
	killed := make(chan struct{})
	stop := func(grace time.Duration) error {
		if grace == 0 {
			close(killed)
		}
		<-killed
		return errors.New("signal: killed")
	}
	c := newClient(connection{io.Discard, silent, stop}, time.Hour, func(message) {}, nil)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.close(interrupted); !errors.Is(err, errSilent) {
		t.Errorf("got %v", err)
	}
	must(t, writer.Close())
}

// twoHosts has an agent on a, one on b, and another on a. Slurm has granted part of a.
func twoHosts() *Cluster {
	c := &Cluster{Site: Site{Slurm: true}, Machines: []*Host{{Name: "a"}, {Name: "b"}}}
	c.Machines[0].grant = grant{cores: 4, memory: 8e9}
	for i, scratch := range []string{"/d/z", "/d/m", "/d/c"} {
		a := &Agent{Host: c.Machines[i%2], identity: netip.AddrFrom4([4]byte{10, 0, 0, byte(9 - i%2)})}
		a.Offer, a.Data.Scratch = mem.Budget{Memory: 32e9, Threads: 16}, []string{scratch}
		c.Agents = append(c.Agents, a)
	}
	return c
}

func TestWorkersAreInKeyOrderAndFollowTheAllocation(t *testing.T) {
	var got []string
	for _, w := range twoHosts().Workers(3) {
		got = append(got, fmt.Sprint(w.Data.Scratch[0], w.InJob, w.OnHost, w.Budget.Memory/1e9, w.Budget.Threads))
	}
	want := []string{"/d/m{0 3} {0 1} 32 16", "/d/c{1 3} {0 2} 2 2", "/d/z{2 3} {1 2} 2 2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFailingHostsAreListedTogether(t *testing.T) {
	c := twoHosts()
	for _, a := range c.Agents {
		a.failure = errors.New("disk full")
	}
	c.Agents = append(c.Agents, &Agent{Host: &Host{Name: "c"}, failure: errors.New("no\x1broute")})
	if got := c.Failures().Error(); got != "a, b: disk full\nc: no route" {
		t.Errorf("got %q", got)
	}
}

func TestAGoodbyeJustBeforeTheEndSparesTheWait(t *testing.T) {
	for range 50 {
		conn := serveInProcess()
		c := newClient(conn, time.Minute, func(message) {}, nil)
		_, err := inspectMethod.Call(t.Context(), &Agent{client: c}, inspectRequest{Patience: time.Hour})
		must(t, errors.Join(err, c.close(t.Context())))
	}
}
