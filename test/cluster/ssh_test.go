//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

func writeIn(t *testing.T, dir, name, content string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func TestUsersSSHSettingsApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 4})
	first := s.Hosts[0]
	// The key is only in an agent, node3 takes logins only from node2, and node4 talks a lot.
	socket := filepath.Join(first.Dir, "agent")
	start(t, first, nil, "ssh-agent", "-D", "-a", socket)
	key := filepath.Join(first.Home, ".ssh/id_ed25519")
	await(t, func() error { return first.Script(`SSH_AUTH_SOCK=$1 ssh-add "$2"; rm "$2"`, socket, key) })
	must(t, s.Hosts[2].Script(`sed -i 's/^/from="10.71.0.2" /' "$1/.ssh/authorized_keys"`, s.Hosts[2].Home))
	writeIn(t, s.Hosts[3].Home, ".bashrc", `echo 'Welcome!'; printf '{"id": 1'; echo 'tput: no terminal' >&2`)
	writeIn(t, first.Home, ".ssh/config", `
		Host inner
			HostName node3
			ProxyJump node2
		Host node4
			RequestTTY force
			RemoteCommand tmux attach
		Host node2
			ControlMaster auto
			ControlPath /run/shared-%h`)
	writeIn(t, first.Dir, "my hosts", "\ufeff# the rack\r\n\r\nroot@node2 # the jump host too\r\ninner\r\nnode[4]\r\n")

	p := start(t, first, []string{"SSH_AUTH_SOCK=" + socket}, dsort,
		"bench", "--hosts", "@my hosts", "--dir", s.disk, "--size=6MB", "--no-probe", "--json=result.json")
	wantHosts(t, s.wantValid(p), "node2,node3,node4")
}

// Where a login needs a second factor, the connection that the user has opened is the only one to be had.
func TestAHostsWorkersShareOneSession(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	first := s.Hosts[0]
	writeIn(t, first.Home, ".ssh/config", "ControlPath /run/shared-%h\n")
	master := start(t, first, nil, "ssh", "-MN", "node2")
	await(t, func() error { return first.Script("ssh -O check node2") })
	writeIn(t, s.Hosts[1].Home, ".ssh/authorized_keys", "")
	p := start(t, first, nil, dsort, "bench", "--hosts=node2", "--workers=5", "--dir", s.disk,
		"--size=6MB", "--no-probe", "--json=result.json")
	<-p.done
	must(t, first.Script("ssh -O exit node2"))
	<-master.done
	wantHosts(t, s.wantValid(p), "node2,node2,node2,node2,node2")
}

func TestANoexecHomeIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	must(t, s.Hosts[1].Script(`mkdir -p "$1/.cache"; mount -t tmpfs -o noexec tmpfs "$1/.cache"
		mount --bind /dev/null "$2"`, s.Hosts[1].Home, dsort))
	wantText(t, s.start("bench", "--size=6MB").wantExit(1), "node2: ", "mounted noexec", "XDG_CACHE_HOME")
}

func TestAHostUnderTwoNamesCountsOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	writeIn(t, s.Hosts[0].Home, ".ssh/config", "Host alias\nHostName node1\n")
	for _, flag := range []string{"--trials=1", "--workers=2"} {
		p := start(t, s.Hosts[0], nil, dsort, "bench", "--hosts=node1,alias,node2", flag,
			"--dir", s.disk, "--size=6MB", "--no-probe", "--json=result.json")
		wantHosts(t, s.wantValid(p), "node1,node2")
		wantText(t, p.stderr.String(), "alias is the same machine as node1")
	}
}

func TestEveryFailingHostIsListedBeforeAnyData(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 6})
	first := s.Hosts[0]
	must(t, s.Hosts[1].Script("ip link set eth0 down"))
	writeIn(t, s.Hosts[2].Home, ".ssh/authorized_keys", "")
	must(t, s.Hosts[3].Script(`mount -o remount,ro "$1"`, s.disk))
	// ssh would ask whether to trust node5.
	writeIn(t, first.Home, ".ssh/config", "Host node5\nHostKeyAlias stranger\n")
	must(t, s.Hosts[5].Script(`
		mkdir "$1/bin"; printf '#!/bin/sh\necho Linux riscv64' >"$1/bin/uname"; chmod +x "$1/bin/uname"
		echo 'PATH=$HOME/bin:$PATH' >"$1/.bashrc"; mount --bind /dev/null "$2"`, s.Hosts[5].Home, dsort))

	said := s.start("bench", "--size=6MB").wantExit(1)
	for host, reason := range map[string]string{
		"node2": "No route to host", "node3": "Permission denied", "node4": "read-only file system",
		"node5": "Host key verification failed", "node6": "it is linux/riscv64",
	} {
		_, rest, _ := strings.Cut(said, host+": ")
		line, _, _ := strings.Cut(rest, "\n")
		wantText(t, line, reason)
	}
	if strings.Contains(said, "node1") || strings.Contains(said, "generate") {
		t.Error("a good host is blamed, or data was generated")
	}
	must(t, s.leftovers())
}

func TestCtrlCDoesNotWaitForAVanishedHost(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2, Rate: slowLink})
	p := s.startSlowBench("--worker-timeout=4s")
	p.whileStopped(func() { must(t, s.Hosts[0].Partition(s.Hosts[1])) })
	must(t, syscall.Kill(pidOf(t, s.Hosts[0], "bench"), syscall.SIGINT))
	wantText(t, p.wantExit(1), "dsort: stopped", "node2: it does not answer")
	must(t, s.Heal())
	await(t, s.leftovers)
}

func TestWorkerThatWasCutOffIsStartedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2, Rate: slowLink})
	p := s.startSlowBench("--worker-timeout=2s")
	worker := pidOf(t, s.Hosts[1], "worker")
	p.whileStopped(func() { must(t, s.Hosts[0].Partition(s.Hosts[1])) })
	await(t, func() error {
		if syscall.Kill(worker, 0) == nil {
			return fmt.Errorf("process %d still runs", worker)
		}
		return nil
	})
	must(t, s.Heal())
	s.wantValid(p)
	wantText(t, p.stderr.String(), "starting it again")
}

func TestEachHostExpandsAPatternAndNoneCreatesADirectory(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	bench := func(flags ...string) *process {
		return s.launch(append([]string{"bench", "--size=6MB", "--no-probe"}, flags...)...)
	}
	mnt := filepath.Join(s.Dir, "mnt")
	for _, h := range s.Hosts {
		must(t, h.Tmpfs(mnt, 1<<28))
	}
	pattern := mnt + "/nvme*"
	must(t, s.Hosts[0].Script(`mkdir "$1/nvme0" "$1/nvme1"`, mnt))
	wantText(t, bench("--dir", pattern).wantExit(1), "node2: --dir: no directory matches")
	wantText(t, bench("--dir", mnt+"/nvme0").wantExit(1), "node2: --dir: directory", "does not exist")
	must(t, s.Hosts[1].Script(`test ! -e "$1/nvme0" && mkdir "$1/nvme7"`, mnt))
	workers := s.wantValid(bench("--dir", pattern)).Workers
	if len(workers[0].Dirs) != 2 || len(workers[1].Dirs) != 1 || workers[1].Dirs[0].Path != mnt+"/nvme7" {
		t.Errorf("the directories are %v and %v", workers[0].Dirs, workers[1].Dirs)
	}
	wantText(t, bench("--dir", pattern, "--keep").wantExit(1), "--keep needs the same directories")
	s.wantSuccess(s.launch("probe", "--dir", pattern))
	// Other tests share the machine, so a link may be found slow.
	for _, f := range s.acceptance().Findings {
		if f.Kind == resultfile.MissingDisk || strings.HasPrefix(f.Device, mnt) {
			t.Errorf("a directory has a finding: %s", f.Reason)
		}
	}
}

func TestKeptDataIsSortedAgain(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
		dir, first := s.disk, s.Hosts[0]
		if shared {
			dir = filepath.Join(s.Dir, "server")
			must(t, first.Script(`mkdir "$1"`, dir))
		}
		made := start(t, first, nil, dsort, "bench", "--hosts", s.HostList(), "--dir", dir,
			"--size=6MB", "--no-probe", "--keep", "--json=made.json")
		_, flags, found := strings.Cut(made.wantExit(0)+made.stdout.String(), "dsort bench ")
		flags, _, _ = strings.Cut(flags, "\n")
		if !found || strings.Contains(flags, "--local-input") == shared {
			t.Fatalf("shared %v: the flags are %q", shared, flags)
		}
		start(t, first, nil, "sh", "-c", `exec "$0" bench --no-probe --json=again.json `+flags, dsort).wantExit(0)
		want, got := readTrial(t, first.Dir+"/made.json"), readTrial(t, first.Dir+"/again.json")
		if got.Records != 60_000 || got.Checksum != want.Checksum {
			t.Errorf("shared %v: %d records, checksum %s, want %s", shared, got.Records, got.Checksum, want.Checksum)
		}
	}
}
