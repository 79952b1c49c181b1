package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/probe"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/storage"
)

const token = "a secret for tests"

var deaf = Events{Note: func(string) {}, Generated: func(int64) {}}

func staysOn() bool { return false }

// serve runs an agent in this process.
func serve(t *testing.T) *Client {
	requests, stdin := io.Pipe()
	stdout, answers := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- errors.Join(Serve(context.Background(), requests, answers), answers.Close()) }()
	stop := sync.OnceValue(func() error { return errors.Join(stdin.Close(), <-done) })
	t.Cleanup(func() { must(t, stop()) })
	return connect(stdin, stdout, stop, staysOn, time.Minute, deaf)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ask(t *testing.T, c *Client, request Request) Answer {
	t.Helper()
	answer, err := c.Call(t.Context(), request)
	must(t, err)
	return answer
}

func opened(t *testing.T, dirs ...string) *Client {
	c := serve(t)
	ask(t, c, Request{Open: &Open{Token: token, Dirs: Paths[Path](dirs), Layout: record.Gensort}})
	return c
}

func claimed(t *testing.T, dirs ...string) *Client {
	c := opened(t, dirs...)
	ask(t, c, Request{Claim: true})
	return c
}

func TestTheInputIsTheSameHoweverItIsShared(t *testing.T) {
	const records = 1003
	want := make([]byte, records*gensort.RecordSize)
	must(t, gensort.Fill(want, gensort.Skew, gensort.Number{}))
	for _, shape := range []struct{ workers, dirs int }{{1, 1}, {3, 2}, {7, 1}} {
		root := t.TempDir()
		dirs := []string{filepath.Join(root, "a b"), filepath.Join(root, "$(c)\n")}[:shape.dirs]
		var sum gensort.Checksum
		for i := range shape.workers {
			c := claimed(t, dirs...)
			sum = sum.Add(ask(t, c, Request{Generate: &Generate{Input: 4, Kind: gensort.Skew, Records: records, Share: Share{i, shape.workers}}}).Checksum)
			ask(t, c, Request{Keep: &Keep{Name: "kept", Inputs: map[InputID]string{4: "in"}}})
			must(t, c.Close(t.Context()))
		}
		var got []byte
		for i := range shape.workers * shape.dirs {
			part, err := os.ReadFile(filepath.Join(dirs[i%shape.dirs], "kept", "in", PartName(i)))
			must(t, err)
			got = append(got, part...)
		}
		if !bytes.Equal(got, want) || sum != gensort.Sum(want, gensort.RecordSize) {
			t.Errorf("%+v gave other records, or the checksum %v", shape, sum)
		}
	}
}

func TestTheLastAgentRemovesTheDirectoriesThatWereMade(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "new", "deep")
	agents := []*Client{opened(t, dir), opened(t, dir)}
	for _, c := range agents {
		ask(t, c, Request{Claim: true})
		ask(t, c, Request{Generate: &Generate{Records: 10, Share: Share{0, 1}}})
	}
	for _, c := range agents {
		must(t, c.Close(t.Context()))
	}
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestANewRequestCancelsTheOneBefore(t *testing.T) {
	c := claimed(t, t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	endless := Probe{Step: probe.MemoryCopy, Duration: time.Hour, Budget: mem.Budget{Memory: mem.MinBudget, Threads: 1}, Neighbours: 1}
	if _, err := c.Call(ctx, Request{Probe: &endless}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	ask(t, c, Request{Clear: &Clear{}})
}

func TestRefusals(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(filepath.Join(root, "short"), make([]byte, 150), 0o666))
	dirs, short := []Path{Path(t.TempDir())}, []Path{Path(filepath.Join(root, "short"))}
	for want, requests := range map[string][]Request{
		"out of turn":           {{Open: &Open{Dirs: dirs}}, {Clear: &Clear{}}},
		"150":                   {{Open: &Open{Dirs: dirs, Inputs: short, Layout: record.Gensort}}},
		"lies inside, an input": {{Open: &Open{Dirs: []Path{Path(root + "/x")}, Inputs: []Path{Path(root)}, Shared: true}}},
		"--local-input":         {{Open: &Open{Dirs: dirs, Inputs: []Path{Path(root + "/none")}, Shared: true}}},
		"too little disk space": {{Open: &Open{Dirs: dirs}}, {Claim: true}, {Check: &Check{DataBytes: 1 << 60}}},
	} {
		c, last := serve(t), len(requests)-1
		for _, request := range requests[:last] {
			ask(t, c, request)
		}
		if _, err := c.Call(t.Context(), requests[last]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALostAgent(t *testing.T) {
	silent, writer := io.Pipe()
	defer func() { must(t, writer.Close()) }()
	for want, stdout := range map[string]io.Reader{
		"its last words": strings.NewReader("{}\n"), "is no message": strings.NewReader("Welcome!\n"), "no word from it": silent,
	} {
		patience := time.Minute
		if stdout == silent {
			patience = time.Millisecond
		}
		c := connect(io.Discard, stdout, func() error { return errors.New("its last words") }, staysOn, patience, deaf)
		_, err := c.Call(t.Context(), Request{Claim: true})
		if _, lost := errors.AsType[*LostError](err); !lost || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnInterruptedCloseHangsUpOnASilentHost(t *testing.T) {
	silent, writer := io.Pipe()
	dropped := make(chan struct{})
	stop := func() error {
		<-dropped
		return errors.New("signal: killed")
	}
	c := connect(io.Discard, silent, stop, func() bool { close(dropped); return true }, time.Hour, deaf)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Close(interrupted); !errors.Is(err, errHungUp) {
		t.Errorf("got %v", err)
	}
	must(t, writer.Close())
}

func TestReachTakesOnlyTheLauncher(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	c := claimed(t, t.TempDir())
	for held, reachable := range map[auth.Token]bool{token: true, "another run's": false} {
		beacon, err := NewBeacon(held, loopback)
		must(t, err)
		answer, err := c.Call(t.Context(), Request{Reach: &Reach{Candidates: beacon.Candidates, Patience: time.Minute}})
		if reachable != slices.Equal(answer.Routes, []Route{{loopback, loopback, loopback}}) || reachable != (err == nil) {
			t.Errorf("reachable %v: got %v, %v", reachable, answer.Routes, err)
		}
		must(t, beacon.Close())
	}
}

func TestTheLoginsNetworkComesFirst(t *testing.T) {
	var routes []Route
	for _, ip := range []string{"10.0.0.1", "10.1.0.1", "127.0.0.1"} {
		routes = append(routes, Route{Master: netip.MustParseAddr(ip)})
	}
	for client, want := range map[string]Route{"10.1.0.1": routes[1], "10.9.9.9": routes[0], "127.0.0.1": routes[0]} {
		t.Setenv("SSH_CONNECTION", client+" 50000 10.1.0.2 22")
		if got := preferRoute(routes, launcherHint()); len(got) != len(routes) || got[0] != want {
			t.Errorf("from %s: got %v", client, got)
		}
	}
}

func TestShareOfFiles(t *testing.T) {
	for _, test := range []struct {
		sizes []int64
		want  []int // how many files each share has
	}{
		{[]int64{100, 100, 100, 100}, []int{2, 2}},
		{[]int64{900, 100, 400, 400}, []int{1, 3}},
		{[]int64{0, 0}, []int{2, 0}},
		{[]int64{100, 0}, []int{0, 1, 1}},
		{[]int64{1 << 60, 0}, []int{0, 1, 1}},
	} {
		var files, all []storage.Input
		for i, size := range test.sizes {
			files = append(files, storage.Input{Path: PartName(i), Size: size})
		}
		var got []int
		for i := range test.want {
			own := shareOfFiles(files, Share{i, len(test.want)})
			got, all = append(got, len(own)), append(all, own...)
		}
		if !slices.Equal(got, test.want) || !slices.Equal(all, files) {
			t.Errorf("%v gave shares of %v files", test.sizes, got)
		}
	}
}

func TestPathsKeepEveryByte(t *testing.T) {
	var got Path
	text, err := Path("caf\xe9 \"\n").MarshalText()
	if must(t, errors.Join(err, got.UnmarshalText(text))); got != "caf\xe9 \"\n" {
		t.Errorf("got %q", got)
	}
}
