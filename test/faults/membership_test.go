package faults_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/mem"
)

func TestMasterPrintsTwoLines(t *testing.T) {
	t.Parallel()
	for listen, want := range map[string]string{
		anyPort:   `^127\.0\.0\.1:\d+\n127\.0\.0\.1, 127\.0\.0\.1, 127\.0\.0\.1\n$`,
		"[::1]:0": `^\[::1\]:\d+\n::1, ::1, ::1\n$`,
	} {
		t.Run(listen, func(t *testing.T) {
			t.Parallel()
			probe, err := net.Listen("tcp", listen)
			if err != nil {
				t.Skip(err)
			}
			check(t, probe.Close())
			j := newJob(t, setup{listen: listen, shares: []int{3, 0, 1}})
			j.startMaster()
			j.startRest()
			j.everyoneSucceeds()
			if j.master.stdout.count(want) != 1 || j.workers[0].stdout.String() != "" {
				t.Errorf("the master printed %q, and a worker %q", &j.master.stdout, &j.workers[0].stdout)
			}
		})
	}
}

func TestMasterDiesOrFallsSilent(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{timeout: shortTimeout})
			held := j.startHeld(inSort)
			j.master.signal(signal)
			j.workers[1].await("lost the master", 1)
			held.release()
			for _, w := range j.workers {
				w.fails("the master at " + j.address + " is gone")
			}
			j.holdsNothing("tmp")
			j.holdsNothing("out")
		})
	}
}

func TestWorkersWaitForTheMaster(t *testing.T) {
	t.Parallel()
	j, relay := newJob(t, setup{}), startRelay(t)
	j.address = relay.address
	j.startWorker(0, "--join-timeout", "200ms").fails("no master at " + relay.address)
	for i := range j.workers {
		j.startWorker(i).await("waiting up to 10m0s for the master", 1)
	}
	j.startMaster()
	relay.master.Store(&j.address)
	j.everyoneSucceeds()
}

func TestWorkersOnOneHostDivideItsDefaultMemory(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	j.startMaster()
	for i := range 2 {
		args := j.workerArgs(i)
		flag := slices.Index(args, "--memory")
		j.workers[i] = start(t, j.env, dsort, slices.Delete(args, flag, flag+2)...)
	}
	j.startWorker(2)
	var got []int64
	for _, w := range j.everyoneSucceeds().Workers {
		got = append(got, w.Memory)
	}
	slices.Sort(got)
	if share := mem.DefaultBudget(2); !slices.Equal(got, []int64{mem.MinBudget, share, share}) {
		t.Errorf("the workers have %d bytes, where a share is %d", got, share)
	}
}

func TestOnlyTwoOfThreeJoin(t *testing.T) {
	t.Parallel()
	j, relay := newJob(t, setup{}), startRelay(t)
	j.address = relay.address
	j.workers = j.workers[:2]
	for i := range j.workers {
		j.startWorker(i).await("waiting", 1)
	}
	j.startMaster("--join-timeout", "5s")
	relay.master.Store(&j.address)
	j.everyoneFails("only 2 of 3 workers joined .* 1 is missing")
	if j.master.stderr.count(`waiting up to \S+ for 1 of 3 workers; here so far: \S+/out/[01], \S+/out/[01]`) == 0 {
		t.Error("the master did not say who had joined")
	}
}

// The shuffle's idle timeout is twice the worker timeout.
func TestPhaseOutlastsTheIdleTimeout(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{timeout: shortTimeout})
	held := j.startHeld(inSort)
	time.Sleep(5 * time.Second) // the idle time is the fault, and must cause no event
	held.release()
	if trial := j.everyoneSucceeds(); trial.Retries > 0 {
		t.Errorf("%d retries", trial.Retries)
	}
}

func TestUnreachablePeerIsFoundBeforeTheSort(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{timeout: shortTimeout})
	j.startMaster()
	j.startWorker(0, "--advertise", "127.0.0.2") // where it does not listen
	j.startRest()
	j.everyoneFails(`127\.0\.0\.2:\d+.*--transport tls`)
	if j.master.stderr.count(anyPhase) > 0 {
		t.Error("the work had started")
	}
}

func TestStraysAreRefusedAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	held := j.startHeld(inSort)
	worker := func(env []string, args ...string) *process {
		args = append([]string{"worker", j.address, "--listen", anyPort, "--tmp", j.tmp(9)}, args...)
		return start(t, env, dsort, args...)
	}
	own := []string{"-I", j.path("in", 1), "-O", j.path("out", 9)}
	worker([]string{auth.Env + "=another long token"}, own...).fails("wrong token: copy")
	j.master.await("refused a client .*wrong token", 1)
	worker([]string{auth.Env + "=", "HOME=" + j.dir, "XDG_CONFIG_HOME="}, own...).fails("no token")
	worker(nil, own...).fails("the job has its 3 workers")
	worker(nil).fails("give the worker -I and -O")
	worker(nil, "-I", j.path("in", 1), "-O", j.path("out", 1)).fails("out/1 is in use by another dsort process")

	_, err := tls.Dial("tcp", j.address, auth.Token(token).ClientTLS("dsort-control/0"))
	if !errors.Is(auth.Explain(err), auth.ErrWrongProtocol) {
		t.Errorf("another version got %v", err)
	}
	plain, err := net.Dial("tcp", j.address)
	check(t, err)
	isHungUpOn(t, plain, "GET / HTTP/1.1\r\n\r\n")
	for _, message := range []string{"\xff\xff\xff\xff", "\x00\x00\x00\x01{", "\x00\x00\x00\x0c{\"Ready\":{}}"} {
		secure, err := tls.Dial("tcp", j.address, auth.Token(token).ClientTLS(protocol.Name))
		check(t, err)
		isHungUpOn(t, secure, message)
	}
	silent, err := net.Dial("tcp", j.address)
	check(t, err)

	held.release()
	if trial := j.everyoneSucceeds(); trial.Retries > 0 {
		t.Errorf("%d retries", trial.Retries)
	}
	check(t, silent.Close())
}

func isHungUpOn(t *testing.T, c net.Conn, message string) {
	t.Helper()
	defer func() { _ = c.Close() }() // the other end is gone
	check(t, c.SetDeadline(time.Now().Add(waitLimit)))
	_, err := io.WriteString(c, message)
	check(t, err)
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the master still listens after %q", message)
	}
}

func TestWorkerWithItsOwnDirectoriesRefusesSharedStorage(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{shared: true})
	j.startMaster()
	j.startWorker(0, "-I", j.path("in", 0), "-O", filepath.Join(j.dir, "own")).fails("without -I and -O")
	j.startWorker(0)
	j.startRest()
	j.everyoneSucceeds()
	j.holdsNothing("own")
}

func TestEarlierResultIsRefusedOrReplaced(t *testing.T) {
	t.Parallel()
	j := newJob(t, setup{})
	earlier := filepath.Join(j.path("out", 1), "partition.000077")
	writeFile(t, earlier, []byte("old"))
	j.startMaster()
	j.startWorker(1).fails()
	j.master.fails("partition.000077 is left from an earlier job")
	if string(readFile(t, earlier)) != "old" {
		t.Error("the earlier result has changed")
	}
	j.startMaster("--force")
	j.startWorker(1)
	j.startRest()
	j.everyoneSucceeds()
}
