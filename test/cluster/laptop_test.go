//go:build linux && cluster

package cluster

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

// newLaptopSite has the launcher on node1, a jump host on node2, and hosts that only that one reaches on node3 and
// node4. Their login shells are tcsh and fish. They alone see the directory that it returns.
func newLaptopSite(t *testing.T, options testhosts.Options) (s *site, server string) {
	options.Hosts = 4
	s = newSite(t, bySSH, options)
	laptop := s.Hosts[0]
	must(t, laptop.Hide(s.Hosts[1]))
	writeIn(t, laptop.Home, ".ssh/config", "Host node3 node4\nProxyJump node2\n")
	for i, shell := range []string{"/usr/bin/tcsh", "/usr/bin/fish"} {
		h := s.Hosts[2+i]
		must(t, h.Script(`users=$(sed "s|/bin/bash|$1|" /etc/passwd); echo "$users" >/etc/passwd`, shell))
	}
	server = filepath.Join(s.Dir, "server")
	must(t, laptop.Tmpfs(server, 1<<20))
	return s, server
}

func (s *site) fromLaptop(args ...string) *process {
	s.t.Helper()
	return start(s.t, s.Hosts[0], nil, s.program, append(args, "--hosts=node3,node4", "--json=result.json")...)
}

func TestLaptopBehindAJumpHost(t *testing.T) {
	t.Parallel()
	s, server := newLaptopSite(t, testhosts.Options{})
	before := sent(t, s.Hosts[1], testhosts.First)
	wantHosts(t, s.wantValid(s.fromLaptop("bench", "--size=60MB", "--dir", s.disk)), "node3,node4")
	if passed := sent(t, s.Hosts[1], testhosts.First) - before; passed > 3e6 {
		t.Errorf("%d bytes passed the jump host", passed)
	}
	if trial := s.wantSuccess(s.fromLaptop("probe", "--dir", s.disk)); trial.Workers[0].Limits.QUIC <= 0 {
		t.Errorf("the limits are %+v", trial.Workers[0].Limits)
	}

	writeIn(t, server, "book", "to be or not to be\n")
	s.wantSuccess(s.fromLaptop("mr", "wc", server+"/book", "-o", server+"/out", "--tmp", s.disk))
	wantOutput(t, server+"/out", "be 2", "not 1", "or 1", "to 2")
	wantText(t, s.fromLaptop("mr", "wc", server+"/book", "-o", server+"/out").wantExit(1),
		"is left from an earlier job")

	start(t, s.Hosts[2], nil, dsort, "gen", "10000", server+"/data").wantExit(0)
	must(t, s.Hosts[2].Script(`mkdir "$1"`, server+"/work"))
	s.wantValid(s.fromLaptop("bench", "--no-probe", "--input", server+"/data", "--dir", server+"/work", "--tmp",
		s.disk))
}

func TestLaptopLosesItsConnectionsAndIsKilled(t *testing.T) {
	t.Parallel()
	s, server := newLaptopSite(t, testhosts.Options{Rate: slowLink})
	start(t, s.Hosts[2], nil, dsort, "gen", fmt.Sprint(2*share, "B"), server+"/data").wantExit(0)
	must(t, s.Hosts[2].Script(`mkdir "$1"`, server+"/work"))
	inShuffle := func() *process {
		p := s.fromLaptop("bench", "--no-probe", "--input", server+"/data", "--dir", server+"/work", "--tmp", s.disk)
		p.awaitText(&p.stderr, "merge")
		awaitShuffle(t, s.Hosts[2], 300_000)
		return p
	}
	p := inShuffle()
	for _, process := range processesOf(t, s.Hosts[0]) {
		if filepath.Base(process.Args[0]) == "ssh" {
			_ = syscall.Kill(process.PID, syscall.SIGKILL) // one ends with its jump
		}
	}
	s.wantValid(p)
	wantText(t, p.stderr.String(), "node3: lost the agent", "node4: lost the agent")

	inShuffle()
	must(t, syscall.Kill(pidOf(t, s.Hosts[0], "bench"), syscall.SIGKILL))
	await(t, s.leftovers)
	if left, _ := filepath.Glob(server + "/work/*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestLauncherOfAnotherArchitecture(t *testing.T) {
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("the hosts must not be arm64")
	}
	s, _ := newLaptopSite(t, testhosts.Options{})
	s.program = "qemu-aarch64"
	args := []string{released(t, "linux_linux_arm64*/dsort"), "bench", "--size=6MB", "--no-probe", "--dir", s.disk}
	said := s.fromLaptop(args...).wantExit(1)
	wantText(t, said, "node3, node4: it is linux/amd64, and this program is built for linux/arm64",
		"GOARCH=amd64 go build")
	if strings.Contains(said, "generate") {
		t.Error("data was generated")
	}
	s.wantValid(s.fromLaptop(append(args, "--remote-binary", released(t, "linux_linux_amd64*/dsort"))...))
}
