package agent

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/test/actor"
)

func TestReachTakesOnlyTheClustersOwnHost(t *testing.T) {
	const token = "a secret for tests"
	want := []call.Route{{To: call.Loopback, From: call.Loopback}}
	for held, reachable := range map[auth.Token]bool{token: true, "another cluster's": false} {
		b, err := newBeacon(held, call.Loopback)
		actor.Must(t, err)
		request := call.ReachRequest{Token: token, Candidates: b.candidates, Timeout: time.Minute}
		routes, err := reach(t.Context(), request)
		if reachable != slices.Equal(routes, want) || reachable != (err == nil) {
			t.Errorf("reachable %v: got %v, %v", reachable, routes, err)
		}
		actor.Must(t, b.close())
	}
}

func TestTheLoginsNetworkComesFirst(t *testing.T) {
	var ips []netip.Addr
	for _, ip := range []string{"10.0.0.1", "10.1.0.1", "127.0.0.1"} {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	t.Setenv("SLURM_STEP_ID", "")
	for server, want := range map[string]netip.Addr{"10.1.0.1": ips[1], "10.9.9.9": ips[0], "127.0.0.1": ips[0]} {
		t.Setenv("SSH_CONNECTION", "192.0.2.1 50000 "+server+" 22")
		if got := prefer(ips, loginAddress()); len(got) != len(ips) || got[0] != want {
			t.Errorf("at %s: got %v", server, got)
		}
	}
}
