//go:build linux && cluster

package testhosts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestHostsAreApartAndLeaveNothing(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := New(Options{Hosts: 2, SecondNetwork: true, Rate: 50e6, MTU: 1400})
	must(err)
	t.Cleanup(func() { must(c.Close()) })
	first, second := c.Hosts[0], c.Hosts[1]
	expect := func(want string, program string, args ...string) {
		t.Helper()
		got, err := first.Command(t.Context(), program, args...).CombinedOutput()
		if err != nil || !slices.Equal(strings.Fields(string(got)), strings.Fields(want)) {
			t.Fatalf("%s %q printed %q, %v; want %q", program, args, got, err, want)
		}
	}
	expect("eth0 eth1 lo", "ls", "/sys/class/net")
	expect("", "ip", "route", "show", "default")

	private := filepath.Join(c.Dir, "private")
	must(second.Tmpfs(private, 1<<20))
	must(os.WriteFile(second.Path(private+"/file"), nil, 0o600))
	expect("", "ls", private)

	must(c.StartSSH())
	expect("node2 file 1400", "ssh", "node2", "uname -n; ls "+private+"; cat /sys/class/net/eth1/mtu")
	must(first.Partition(second))
	err = first.Command(t.Context(), "ssh", "-o", "ConnectTimeout=1", "node2", "true").Run()
	if err == nil || !second.HasDropped() {
		t.Error("ssh crossed a partition")
	}
	must(c.Heal())

	must(c.StartSlurm())
	expect("node2", "srun", "--quiet", "--nodelist=node2", "uname", "-n")

	daemons, err := second.Processes()
	must(err)
	must(c.Close())
	for _, p := range daemons {
		if id, _ := networkOf(p.PID); id == second.id {
			t.Errorf("%v outlived the cluster", p)
		}
	}
	if _, err := os.Stat(c.Dir); len(daemons) < 3 || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("found the daemons %v; the directory: %v", daemons, err)
	}
}
