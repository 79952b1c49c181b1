// Package agent looks after one worker on its host.
//
// An agent is a copy of this executable that answers a cluster's calls on its stdin. It holds the worker's directories,
// starts the worker again if that dies or falls silent, and carries the worker's connection to the master. It removes
// the directories when the cluster has ended, however it did.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/launch/relay"
	"github.com/dsort/dsort/internal/parallel"
)

// signalGrace is how long an agent that is told to end waits for a successor. Slurm kills it after 30 s.
const signalGrace = 10 * time.Second

// Extension is what a program's agents do besides holding directories and running workers.
type Extension struct {
	Handlers []call.Handler
	// Progress takes the bytes that handlers get done, for Cluster.Progress.
	Progress atomic.Int64
	// Disks notices a handler whose files stall.
	Disks disk.Disks
	// Close, unless nil, is called before the agent removes its directories. Unless the cluster has ended, the agent
	// has only lost its connection, and other agents may still work.
	Close func(clusterEnded bool) error
}

// ServeIfAgent does an agent's work and exits, if a cluster has started this process. Otherwise it returns at once.
func ServeIfAgent(extension *Extension) {
	has := func(role ...string) bool {
		return slices.Equal(os.Args[1:], append([]string{launcher.AgentArgument}, role...))
	}
	if has(launcher.PodArgument) {
		os.Exit(holdPod())
	}
	if has(launcher.PreStopArgument) {
		os.Exit(markStop())
	}
	if !has() && !has(launcher.RelayArgument) && !has(launcher.ListenArgument) {
		return
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed stdout must be an error that leads to the clean-up, not a sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Nothing that the program has printed so far, or prints later, may share a line with a message.
	messages := os.Stdout
	fmt.Fprintln(messages)
	os.Stdout = os.Stderr
	var err error
	switch {
	case has(launcher.RelayArgument):
		relay.Serve(ctx, os.Stdin, messages)
	case has(launcher.ListenArgument):
		err = relay.Listen(ctx, os.Stdin, messages)
	default:
		err = serve(ctx, os.Stdin, messages, extension)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// ServeInProcess is an agent without an Extension, for a goroutine of the cluster's own process.
func ServeInProcess(in io.Reader, out io.Writer) error {
	return serve(context.Background(), in, out, &Extension{})
}

// agent is the state of an agent. One call at a time touches it.
type agent struct {
	*Extension
	server *call.Server
	space  workspace
	beacon *beacon
	// shared is the master's storage, if this agent acts for the master there.
	shared *shared.Mounted
}

// serve answers calls until in ends or a signal ends ctx. It then removes all that it made, unless a successor kills
// it first.
func serve(ctx context.Context, in io.Reader, out io.Writer, extension *Extension) error {
	a := &agent{Extension: extension, server: call.NewServer(), space: workspace{disks: &extension.Disks}}
	err := errors.Join(
		a.server.Handle(a.advise,
			call.Inspect.Handler(a.space.inspect), call.ClaimDirs.Handler(a.space.claim), call.Adopt.Handler(a.adopt),
			call.Stat.Handler(stat), call.Reach.Handler(reach), call.Beacon.Handler(a.openBeacon),
			call.Pin.Handler(pin), call.Work.Handler(a.work)),
		a.server.Handle(a.advise, a.sharedHandlers()...),
		a.server.Handle(a.unlessStalled, extension.Handlers...))
	if err != nil {
		return err
	}
	// Heartbeats go on through the clean-up, which may be long, and must not look like a host that has vanished.
	beating, stopBeating := context.WithCancel(context.Background())
	defer stopBeating()
	connected := a.server.Start(beating, in, out, &a.Progress)

	lingering, stopLingering := parallel.Outlast(ctx, signalGrace, nil)
	defer stopLingering()
	select {
	case <-connected.Done():
	case <-ctx.Done():
		a.server.Tell(lingering, link.News{Leaving: context.Cause(ctx).Error()})
	}
	a.server.StopCalls()
	select {
	case <-connected.Done():
	case <-lingering.Done():
	}
	cause := context.Cause(connected)
	if errors.Is(cause, link.ErrGoodbye) {
		return a.cleanUp(true)
	}
	parallel.Pause(lingering, a.space.SuccessorTimeout)
	// Without a goodbye the job may still run, and need the directory in which its workers stage their files.
	if a.shared != nil {
		return nil
	}
	// An agent that waits for no successor is on the cluster's own host, where only the cluster's end closes its stdin.
	err = a.cleanUp(a.space.SuccessorTimeout == 0 && ctx.Err() == nil)
	if err == nil && cause != nil && !errors.Is(cause, io.EOF) {
		return fmt.Errorf("stopped: %w", cause)
	}
	return err
}

func (a *agent) cleanUp(clusterEnded bool) (err error) {
	if a.Close != nil {
		err = a.Close(clusterEnded)
	}
	err = errors.Join(err, a.closeBeacon(), a.leaveShared())
	removeErr := a.space.remove()
	stall, stalled := errors.AsType[*disk.StallError](removeErr)
	if !stalled {
		return errors.Join(err, removeErr)
	}
	ctx, cancel := context.WithTimeout(context.Background(), process.KillGrace)
	defer cancel()
	a.server.Tell(ctx, link.News{
		Note: fmt.Sprintf("warning: files are left in %s, whose disk has stalled", stall.Dir), Stuck: true,
	})
	<-ctx.Done() // this leaves time for the news to be written
	return err
}

func (a *agent) advise(work func() error) error { return a.space.advise(work()) }

// unlessStalled gives up on a handler of the Extension if one of the agent's disks stalls.
func (a *agent) unlessStalled(work func() error) error {
	watch := disk.StallWatch{Timeout: a.space.StallTimeout, Dirs: a.space.dirs}
	err := a.advise(func() error { return a.Disks.UnlessStalled(watch, work) })
	if stall, stalled := errors.AsType[*disk.StallError](err); stalled {
		a.Disks.Abandon(stall.Dir)
	}
	return err
}

func (a *agent) work(ctx context.Context, w call.WorkRequest) (call.WorkAnswer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if w.Address.IsValid() {
		master, err := a.openTunnel(ctx, a.space.facts.AddressFor(w.Address))
		if err != nil {
			return call.WorkAnswer{}, err
		}
		w.Args = append([]string{"worker", master.String()}, w.Args...)
	}
	return supervise(ctx, w, a.space.locks(), func(text string) { a.server.Tell(ctx, link.News{Note: text}) })
}

// openTunnel carries the connections of this host's worker to the master, until ctx ends. The worker serves its peers
// on the address from which it reaches its master, so the tunnel listens on that address.
func (a *agent) openTunnel(ctx context.Context, ip netip.Addr) (netip.AddrPort, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err != nil {
		return netip.AddrPort{}, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // nobody is left to tell
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			switch {
			case err != nil:
				parallel.Pause(ctx, link.BeatInterval) // the process may be out of descriptors
			case protocol.IPOf(conn.RemoteAddr()) == ip:
				go a.server.Carry(ctx, conn)
			default:
				_ = conn.Close() // nothing was sent
			}
		}
	}()
	return netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)), nil
}
