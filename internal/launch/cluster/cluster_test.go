package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch/agent"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/actor"
)

func TestMain(m *testing.M) {
	agent.ServeIfAgent(&agent.Extension{})
	actor.Main(m, actor.Play)
}

// startLocal starts a cluster that the test must close.
func startLocal(t *testing.T, workers int, paths call.Paths) (*Cluster, error) {
	c := &Cluster{Site: Site{Paths: paths, ServeInProcess: agent.ServeInProcess}, Note: func(string) {}}
	return c, c.Start(t.Context(), workers, nil)
}

func TestTheLastAgentRemovesTheDirectoriesThatWereMade(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "new", "caf\xe9 \"\n")
	c, err := startLocal(t, 2, call.Paths{Dirs: []string{dir}})
	actor.Must(t, err)
	for _, a := range c.Agents {
		actor.Must(t, os.WriteFile(a.Data.Join("data")[0], nil, 0o666))
		if len(a.Missing) != 2 || !slices.Equal(a.GivenDirs, []string{dir}) {
			t.Errorf("of %q, %q were missing", a.GivenDirs, a.Missing)
		}
	}
	actor.Must(t, c.Close(t.Context(), nil))
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestRefusals(t *testing.T) {
	root := t.TempDir()
	for want, paths := range map[string]call.Paths{
		"lies inside, an input": {Dirs: []string{root + "/x"}, Inputs: []string{root}},
		"; mount it":            {Inputs: []string{root + "/none"}, InputAdvice: "mount it"},
	} {
		c, err := startLocal(t, 1, paths)
		actor.WantError(t, c.Close(t.Context(), err), want)
		if !call.IsReported(err) {
			t.Errorf("got %#v", err)
		}
	}
}

func TestOneMachineUnderTwoNamesCountsOnce(t *testing.T) {
	var notes []string
	c := &Cluster{Site: Site{Slurm: true}, Note: func(text string) { notes = append(notes, text) }}
	c.JoinTimeout = time.Minute
	alias := launcher.Local()
	alias.Name = "alias"
	c.startOnePerMachine(t.Context(), []*launcher.Machine{launcher.Local(), alias}, 2)
	actor.Must(t, c.Close(t.Context(), c.Failures()))
	want := []string{"warning: alias is the same machine as localhost, so it counts once"}
	if len(c.Agents) != 1 || !slices.Equal(notes, want) {
		t.Errorf("%d agents, and the notes %q", len(c.Agents), notes)
	}
}

func TestAFirstStartIsTriedAgainIfItsFailureMayPass(t *testing.T) {
	c := &Cluster{Site: Site{Slurm: true, JoinTimeout: time.Minute}, Note: func(string) {}}
	errPassing := errors.New("error dialing backend")
	failOnce := func(failure error) *launcher.Machine {
		m := launcher.Local()
		m.MayPass = func(err error) bool { return errors.Is(err, errPassing) || call.IsLost(err) }
		m.Start = func(context.Context, ...string) (*process.Process, error) {
			m.Start = launcher.Local().Start
			return nil, failure
		}
		return m
	}
	actor.WantError(t, c.startFirst(t.Context(), &Agent{Host: failOnce(errors.New("forbidden"))}), "forbidden")
	a := &Agent{Host: failOnce(errPassing)}
	actor.Must(t, c.startFirst(t.Context(), a))
	a.client.Abandon()
	actor.Must(t, c.claimDirs(t.Context(), a))
	actor.Must(t, a.client.Close(t.Context()))

	c.JoinTimeout = time.Millisecond
	actor.WantError(t, c.startFirst(t.Context(), &Agent{Host: failOnce(errPassing)}), "dialing", "--join-timeout")
}

func TestASuccessorKeepsItsPartOfASharedDisk(t *testing.T) {
	c := &Cluster{Site: Site{Slurm: true}, Note: func(string) {}}
	dir := t.TempDir()
	a := &Agent{Host: launcher.Local()}
	a.Host.Quotas = []disk.Quota{{Dirs: []string{dir}, Bytes: 1000, Sharers: 4}}
	actor.Must(t, errors.Join(c.startFirst(t.Context(), a), os.WriteFile(dir+"/file", make([]byte, 200), 0o600)))
	next, err := c.succeed(t.Context(), a, false)
	actor.Must(t, err)
	actor.Must(t, errors.Join(a.client.Close(t.Context()), next.client.Close(t.Context())))
	if len(next.Quotas) != 2 || next.Quotas[1].Bytes != 250 {
		t.Errorf("the quotas %+v have become %+v", a.Quotas, next.Quotas)
	}
}

func TestAStoppedJobDoesNotWaitForTheHostOfItsLastSteps(t *testing.T) {
	c := &Cluster{Site: Site{Slurm: true, JoinTimeout: time.Minute}, Note: func(string) {}}
	a := &Agent{Host: launcher.Local(), cluster: c}
	actor.Must(t, c.startFirst(t.Context(), a))
	running, stop := context.WithCancel(t.Context())
	defer stop()
	tries := 0
	a.Host.MayReturn = true
	a.Host.Start = func(context.Context, ...string) (*process.Process, error) {
		tries++
		stop()
		return nil, errors.New("no route to host")
	}
	a.client.Abandon()
	storage := &remoteShared{cluster: c, running: running, agent: a}
	actor.WantError(t, storage.Finish(t.Context(), output.Finishing{}), "no route to host")
	if tries != 1 {
		t.Errorf("the host was tried %d times", tries)
	}
}

func TestTheAllowanceOfRestartsRenews(t *testing.T) {
	var a allowance
	now := time.Now()
	for range 100 {
		if now = now.Add(renewalTime); a.isUsedUp(now) {
			t.Fatal("rare losses add up")
		}
		a.use(now)
	}
	a.use(now)
	a.use(now)
	if !a.isUsedUp(now.Add(renewalTime - time.Second)) {
		t.Error("a fourth loss in a row is allowed")
	}
}

func TestANewCallCancelsTheOneBefore(t *testing.T) {
	c, err := startLocal(t, 1, call.Paths{})
	actor.Must(t, err)
	fifo, a := actor.NewFIFO(t), c.Agents[0]
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := call.Work.Call(ctx, a, call.WorkRequest{Args: actor.Args("linger", fifo)})
		ended <- err
	}()
	_, rest := actor.AwaitLinger(t, fifo)
	cancel()
	actor.WantError(t, <-ended, "canceled")
	_, err = call.Method[call.None, call.None]("dance").Call(t.Context(), a, call.None{})
	actor.WantError(t, err, "can't find service dance")
	actor.Must(t, call.Stat.Do(t.Context(), a, fifo))
	actor.WantCleanEnd(t, rest)
	actor.Must(t, c.Close(t.Context(), nil))
}

// twoHosts has an agent on a, one on b, and another on a. Slurm has granted part of a.
func twoHosts() *Cluster {
	c := &Cluster{Site: Site{Slurm: true}, Machines: []*launcher.Machine{{Name: "a"}, {Name: "b"}}}
	c.Machines[0].Grant = launcher.Grant{Cores: 4, Memory: 8e9}
	for i, scratch := range []string{"/d/z", "/d/m", "/d/c"} {
		a := &Agent{Host: c.Machines[i%2], identity: netip.AddrFrom4([4]byte{10, 0, 0, byte(9 - i%2)})}
		a.Offer = mem.Budget{Memory: 32e9, Threads: 16}
		a.Data.Scratch = []string{scratch}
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
	c.Agents = append(c.Agents, &Agent{Host: &launcher.Machine{Name: "c"}, failure: errors.New("no\x1broute")})
	if got := c.Failures().Error(); got != "a, b: disk full\nc: no route" {
		t.Errorf("got %q", got)
	}
}

func TestAGoodbyeJustBeforeTheEndSparesTheWait(t *testing.T) {
	for range 50 {
		c := call.NewClient(startInProcess(agent.ServeInProcess), time.Minute, func(link.News) {}, nil)
		err := call.Inspect.Do(t.Context(), c, call.InspectRequest{SuccessorTimeout: time.Hour})
		actor.Must(t, errors.Join(err, c.Close(t.Context())))
	}
}

func TestAHostsWorkersDivideItsCoresAndNodes(t *testing.T) {
	facts := call.Facts{
		Offer: mem.Budget{Memory: 1e9, Threads: 10},
		Nodes: []call.Node{{ID: 0, CPUs: []int{0, 1, 2, 3, 4, 5}}, {ID: 1, CPUs: []int{6, 7, 8, 9}}},
	}
	for _, test := range []struct {
		workers, threads int
		want             string // threads@node
	}{
		{1, 0, " 10"}, {2, 0, " 5@0 4@1"}, {3, 0, " 4 4 4"}, {4, 0, " 3@0 3@0 2@1 2@1"}, {2, 7, " 7@0 7@1"},
	} {
		c := Cluster{Site: Site{ByNode: true, Threads: test.threads}, Machines: []*launcher.Machine{launcher.Local()}}
		for range test.workers {
			c.Agents = append(c.Agents, &Agent{Host: c.Machines[0], Facts: facts})
		}
		var got string
		for _, w := range c.Workers(test.workers) {
			got += fmt.Sprint(" ", w.Budget.Threads)
			if w.Node != nil {
				got += fmt.Sprint("@", w.Node.ID)
			}
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTheMasterSeesATunnelComeFromItsWorker(t *testing.T) {
	listener := newTunnelListener(call.Loopback)
	defer listener.close()
	from := netip.MustParseAddr("10.0.0.7")
	listener.dial(from)
	conn, err := listener.Accept()
	actor.Must(t, err)
	if got := protocol.IPOf(conn.RemoteAddr()); got != from {
		t.Errorf("the connection comes from %v", got)
	}
}
