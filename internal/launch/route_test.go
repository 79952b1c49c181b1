package launch

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
)

func TestReachTakesOnlyTheRunsOwnHost(t *testing.T) {
	const token = "a secret for tests"
	for held, reachable := range map[auth.Token]bool{token: true, "another run's": false} {
		b, err := newBeacon(held, loopback)
		must(t, err)
		routes, err := reach(t.Context(), reachRequest{token, b.candidates, time.Minute})
		if reachable != slices.Equal(routes, []route{{loopback, loopback}}) || reachable != (err == nil) {
			t.Errorf("reachable %v: got %v, %v", reachable, routes, err)
		}
		must(t, b.close())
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

func TestHostsTakeANetworkThatAllCanUse(t *testing.T) {
	a, b := route{To: netip.MustParseAddr("10.0.0.1")}, route{To: netip.MustParseAddr("10.1.0.1")}
	for _, test := range []struct {
		offers [][]route
		want   []route
	}{
		{[][]route{{a, b}, {b, a}}, []route{a, a}},
		{[][]route{{a, b}, {b}}, []route{b, b}},
		{[][]route{{a}, {b}}, []route{a, b}},
	} {
		if got := chooseRoutes(test.offers); !slices.Equal(got, test.want) {
			t.Errorf("of %v it chose %v", test.offers, got)
		}
	}
}
