//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/test/testhosts"
)

func TestBenchUsesTheNetworkItIsGiven(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 3, SecondNetwork: true})
		for _, c := range []struct {
			flag       string
			used, idle testhosts.Network
		}{
			{"--label=default", testhosts.First, testhosts.Second},
			{"--network=" + testhosts.SecondCIDR, testhosts.Second, testhosts.First},
			{"--network=eth1", testhosts.Second, testhosts.First},
		} {
			h := s.Hosts[1]
			used, idle := sent(t, h, c.used), sent(t, h, c.idle)
			trial := s.wantValid(s.start("bench", "--size=30MB", "--no-probe", c.flag))
			wantHosts(t, trial, "node1,node2,node3")
			// Two thirds of a host's 10 MB belong elsewhere.
			used, idle = sent(t, h, c.used)-used, sent(t, h, c.idle)-idle
			if used < 6e6 || idle > 1e6 {
				t.Errorf("%s: %d bytes on %s and %d on %s", c.flag, used, c.used, idle, c.idle)
			}
			for _, w := range trial.Workers {
				if w.Host.Interface != string(c.used) {
					t.Errorf("%s: the result has %s on %s", c.flag, w.Host.Name, w.Host.Interface)
				}
			}
		}
	})
}

func TestTwoNetworksShareTheShuffle(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3, SecondNetwork: true})
	for _, transport := range []string{"quic", "tls", "tcp"} {
		h := s.Hosts[1]
		first, second := sent(t, h, testhosts.First), sent(t, h, testhosts.Second)
		trial := s.wantValid(s.start("bench", "--size=150MB", "--no-probe", "--transport="+transport,
			"--network=eth0", "--network="+testhosts.SecondCIDR))
		// Two thirds of a host's 50 MB belong elsewhere.
		first, second = sent(t, h, testhosts.First)-first, sent(t, h, testhosts.Second)-second
		if name := trial.Workers[1].Host.Interface; min(first, second) < 8e6 || name != "eth0+eth1" {
			t.Errorf("%s: %d and %d bytes on %s", transport, first, second, name)
		}
	}
}

func TestProbeMeasuresEveryHostOnItsNetwork(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2, SecondNetwork: true})
		for _, h := range s.Hosts {
			must(t, h.Shape(testhosts.Second, 40e6))
		}
		trial := s.wantSuccess(s.start("probe", "--network=eth1"))
		wantHosts(t, trial, "node1,node2")
		for _, w := range trial.Workers {
			// The link carries 5 MB/s. A busy machine may get less, and buffers may hold a little more.
			if l := w.Limits; l == nil || l.DiskWrite <= 0 || min(l.TCP, l.TLS, l.QUIC) <= 0 ||
				max(l.TCP, l.TLS, l.QUIC) > 10e6 {
				t.Errorf("%s has the limits %+v", w.Host.Name, l)
			}
		}
	})
}

func TestOnlyTheLauncherHasTheProgramAndPathsAreOdd(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 3, SharedHome: true})
		first, private := s.Hosts[0], filepath.Join(s.Dir, "it's $(private)")
		s.program = filepath.Join(private, "dsort")
		must(t, first.Tmpfs(private, 1<<28))
		must(t, first.Script(`cp "$1" "$2"`, dsort, s.program))

		injected := filepath.Join(s.Dir, "injected")
		odd := "-a b 'c' \"d\" $(touch " + injected + ") `touch " + injected + "`; é,\n*"
		// A relative directory starts at the home over ssh, and at the launcher's directory under Slurm.
		dirs := []string{map[launcher]string{bySSH: first.Home, bySlurm: first.Dir}[by] + "/" + odd, s.Dir + "/" + odd}
		for _, dir := range dirs {
			must(t, os.MkdirAll(dir, 0o777))
		}
		p := s.start("bench", "--size=6MB", "--no-probe", "--workers=5", "--dir="+odd, "--tmp", dirs[1])
		wantHosts(t, s.wantValid(p), "node1,node1,node2,node2,node3")
		if _, err := os.Stat(injected); err == nil {
			t.Errorf("%s exists", injected)
		}
		for _, dir := range dirs {
			must(t, os.Remove(dir)) // which fails unless it is empty
		}
		if copies, err := os.ReadDir(filepath.Join(first.Home, ".cache/dsort/bin")); len(copies) != 1 {
			t.Errorf("the shared home holds %v, %v", copies, err)
		}
	})
}

func TestKilledWorkerIsStartedAgain(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2, Rate: slowLink})
		p := s.startSlowBench()
		worker := pidOf(t, s.Hosts[1], "worker")
		wantTokenInNoCommandLine(t, s, worker)
		must(t, syscall.Kill(worker, syscall.SIGKILL))
		if trial := s.wantValid(p); trial.Workers[0].Restarts != 0 || trial.Workers[1].Restarts != 1 {
			t.Errorf("the workers: %+v", trial.Workers)
		}
		wantText(t, p.stderr.String(), fmt.Sprintf("node2: worker process %d died", worker), "lost worker node2:")
	})
}

func wantTokenInNoCommandLine(t *testing.T, s *site, worker int) {
	t.Helper()
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", worker))
	must(t, err)
	_, rest, _ := strings.Cut(string(environment), auth.Env+"=")
	jobToken, _, _ := strings.Cut(rest, "\x00") // if there is none, every line holds it
	for _, h := range s.Hosts {
		for _, p := range processesOf(t, h) {
			if strings.Contains(strings.Join(p.Args, " "), jobToken) {
				t.Errorf("the token shows in %q", p.Args)
			}
		}
	}
}

func TestCtrlCLeavesNothing(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2, Rate: slowLink})
		p := s.startSlowBench()
		// A terminal signals the whole process group.
		group, err := syscall.Getpgid(pidOf(t, s.Hosts[0], "bench"))
		must(t, err)
		must(t, syscall.Kill(-group, syscall.SIGINT))
		wantText(t, p.wantExit(1), "dsort: stopped")
		must(t, s.leftovers())
	})
}

func TestCtrlCDoesNotWaitForAStoppedAgent(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2, Rate: slowLink})
		p := s.startSlowBench()
		agent := pidOf(t, s.Hosts[1], "agent")
		must(t, syscall.Kill(agent, syscall.SIGSTOP))
		must(t, syscall.Kill(pidOf(t, s.Hosts[0], "bench"), syscall.SIGINT))
		wantText(t, p.wantExit(1), "dsort: stopped")
		_ = syscall.Kill(agent, syscall.SIGCONT) // unless the launcher had time for another agent to end it
		await(t, s.leftovers)
	})
}

func TestKilledLauncherLeavesNothing(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2, Rate: slowLink})
		s.startSlowBench()
		must(t, syscall.Kill(pidOf(t, s.Hosts[0], "bench"), syscall.SIGKILL))
		await(t, s.leftovers)
	})
}

func TestLostAgentIsStartedAgainAndFindsItsData(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]func(t *testing.T, s *site){
		"killed": func(t *testing.T, s *site) {
			must(t, syscall.Kill(pidOf(t, s.Hosts[1], "agent"), syscall.SIGKILL))
		},
		"stopped":       func(t *testing.T, s *site) { stopAll(t, s.Hosts[1], "agent", "worker") },
		"cut off":       cutConnection,
		"silent worker": func(t *testing.T, s *site) { stopAll(t, s.Hosts[1], "worker") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachLauncher(t, func(t *testing.T, by launcher) {
				s := newSite(t, by, testhosts.Options{Hosts: 2, Rate: slowLink})
				p := s.startSlowBench("--worker-timeout=2s")
				failure(t, s)
				trial, said := s.wantValid(p), p.stderr.String()
				wantText(t, said, "node2: ", "starting it again")
				if trial.Workers[1].Restarts == 0 || len(trial.Faults) == 0 || strings.Count(said, "generate:") != 1 {
					t.Errorf("%d restarts, and the faults %+v", trial.Workers[1].Restarts, trial.Faults)
				}
			})
		})
	}
}

func stopAll(t *testing.T, h *testhosts.Host, commands ...string) {
	for _, command := range commands {
		must(t, syscall.Kill(pidOf(t, h, command), syscall.SIGSTOP))
	}
}

// cutConnection kills the ssh or the srun that leads to the second host.
func cutConnection(t *testing.T, s *site) {
	for _, p := range processesOf(t, s.Hosts[0]) {
		if slices.Contains(p.Args, "node2") || slices.Contains(p.Args, "--nodelist=node2") {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // srun's helper ends with it
		}
	}
}
