package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/install"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
)

// simulation has pods that are directories on this host, behind the stand-in for kubectl.
type simulation struct {
	t        testing.TB
	machines []*launcher.Machine
	// dir is the stand-in's.
	dir string
}

func simulate(t testing.TB, pods int) *simulation {
	wget, err := exec.LookPath("wget")
	if _, timeoutErr := exec.LookPath("timeout"); err != nil || timeoutErr != nil {
		t.Skip("the pods need wget and timeout")
	}
	// The pods must not find the build at its own path.
	self, err := process.Self()
	must(t, err)
	build := filepath.Join(t.TempDir(), "build")
	must(t, os.Symlink(self, build))
	in, err := install.New([]string{build})
	must(t, errors.Join(err, os.Remove(build)))

	objects := make([]string, pods)
	for i := range objects {
		objects[i] = podJSON(fmt.Sprint("pod", i), i, `"podIP": "127.0.0.1", `+isUp)
	}
	j, _ := standInJob(t, launcher.Request{Workers: pods, Installer: in}, answers{"pods": {podsJSON(objects...)}})
	kubectl, err := exec.LookPath("kubectl")
	must(t, err)
	s := &simulation{t: t, dir: filepath.Dir(kubectl)}
	must(t, os.WriteFile(s.dir+"/wget", []byte("#!/bin/sh\n"+wget+` "$@" && echo $$ >>downloads`), 0o700))
	starts, err := j.awaitAll(t.Context())
	must(t, err)
	s.machines = j.machines(starts)
	return s
}

// startAgents returns once an agent answers in each pod.
func (s *simulation) startAgents() []*call.Client {
	clients := make([]*call.Client, len(s.machines))
	var starting errgroup.Group
	for i, m := range s.machines {
		starting.Go(func() error {
			p, err := m.Start(s.t.Context(), launcher.AgentArgument)
			if err != nil {
				return err
			}
			clients[i] = call.NewClient(p, time.Minute, func(link.News) {}, nil)
			s.t.Cleanup(clients[i].Abandon)
			return call.Stat.Do(s.t.Context(), clients[i], s.dir)
		})
	}
	must(s.t, starting.Wait())
	return clients
}

// pids returns the processes that have put themselves on one of the stand-in's lists.
func (s *simulation) pids(list string) (pids []int) {
	text, _ := os.ReadFile(filepath.Join(s.dir, list)) // it is missing until the first has
	for field := range strings.FieldsSeq(string(text)) {
		pid, err := strconv.Atoi(field)
		must(s.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// streams returns the processes of the exec streams that are still open.
func (s *simulation) streams() []int {
	return slices.DeleteFunc(s.pids("streams"), func(pid int) bool { return syscall.Kill(pid, 0) != nil })
}

// copies counts the pods that have got the program through kubectl.
func (s *simulation) copies() int { return len(s.machines) - len(s.pids("downloads")) }

func (s *simulation) closeAll(clients []*call.Client) {
	var closing errgroup.Group
	for _, client := range clients {
		closing.Go(func() error { return client.Close(context.Background()) })
	}
	must(s.t, closing.Wait())
}

func TestManyPodsShareAStreamAndTheirCopies(t *testing.T) {
	s := simulate(t, maxDirectPods+1)
	clients := s.startAgents()
	streams := s.streams()
	// A download that is slow gives way to a copy, so only the benchmark has the exact number.
	if len(streams) != 1 || s.copies() == len(s.machines) {
		t.Fatalf("%d streams, and %d copies through kubectl", len(streams), s.copies())
	}

	must(t, syscall.Kill(streams[0], syscall.SIGKILL))
	for _, client := range clients {
		if err := call.Stat.Do(t.Context(), client, s.dir); !call.IsLost(err) {
			t.Fatalf("behind a stream that was cut, a call gives %v", err)
		}
	}
	clients = s.startAgents()
	if streams := s.streams(); len(streams) != 1 {
		t.Errorf("the successors have %d streams", len(streams))
	}
	s.closeAll(clients)
	if streams := s.streams(); len(streams) != 0 {
		t.Errorf("%d streams are left", len(streams))
	}
}

// Run this with -benchtime 1x. The stand-in is smaller than kubectl, so each stream counts with kubectl's memory.
func BenchmarkHundredPods(b *testing.B) {
	s := simulate(b, 100)
	defer s.closeAll(s.startAgents())
	b.ReportMetric(float64(len(s.streams())), "kubectls")
	b.ReportMetric(float64(s.copies()), "copies")
	if self, err := procfs.Self(); err == nil {
		status, err := self.NewStatus()
		must(b, err)
		const kubectlMB, mostMB = 20, 500
		peak := float64(status.VmHWM)/1e6 + float64(kubectlMB*len(s.streams()))
		b.ReportMetric(peak, "peak-MB")
		if peak > mostMB {
			b.Errorf("the launcher has taken %.0f MB", peak)
		}
	}
}
