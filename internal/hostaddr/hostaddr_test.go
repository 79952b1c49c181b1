package hostaddr

import (
	"net/netip"
	"strings"
	"testing"
)

var crowded = []address{
	{"lo", netip.MustParseAddr("127.0.0.1"), true},
	{"docker0", netip.MustParseAddr("172.17.0.1"), true},
	{"eth0", netip.MustParseAddr("2001:db8::5"), true},
	{"eth0", netip.MustParseAddr("192.0.2.5"), true},
	{"ib0", netip.MustParseAddr("198.51.100.5"), true},
}

func TestBestAddress(t *testing.T) {
	for _, c := range []struct {
		list             []address
		defaultVia, want string
	}{
		{crowded, "", "192.0.2.5"},
		{crowded, "ib0", "198.51.100.5"},
		{crowded[:3], "", "2001:db8::5"},
		{crowded[:1], "", "127.0.0.1"},
	} {
		if got := best(c.list, c.defaultVia); got.String() != c.want {
			t.Errorf("%v with the default route on %q: got %s, want %s", c.list, c.defaultVia, got, c.want)
		}
	}
}

func TestOnNetwork(t *testing.T) {
	for network, want := range map[string]string{
		"ib0": "198.51.100.5", "eth0": "192.0.2.5", "2001:db8::/32": "2001:db8::5",
	} {
		if got, err := onNetwork(crowded, network); err != nil || got.String() != want {
			t.Errorf("%s: got %s, %v; want %s", network, got, err, want)
		}
	}
	if _, err := onNetwork(crowded, "eth9"); err == nil || !strings.Contains(err.Error(), "ib0 (198.51.100.5)") {
		t.Errorf("an unknown interface gave %v", err)
	}
}

func TestSeveralNetworksGiveOneAddressEach(t *testing.T) {
	all := []address{{"a", netip.MustParseAddr("192.0.2.1"), true}, {"b", netip.MustParseAddr("2001:db8::1"), true}}
	ips, err := onNetworks(all, []string{"b", "", "192.0.2.0/24", "a"})
	if got := PeerAddress(ips, 7); err != nil || got != "[2001:db8::1]:7,192.0.2.1:7" || ListenHost(ips) != "" {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := onNetworks(all, []string{"a", "c"}); err == nil || !strings.Contains(err.Error(), "--network c") {
		t.Errorf("got %v", err)
	}
}
