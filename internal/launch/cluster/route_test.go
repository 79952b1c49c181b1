package cluster

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/launch/call"
)

func TestHostsTakeANetworkThatAllCanUse(t *testing.T) {
	a, b := call.Route{To: netip.MustParseAddr("10.0.0.1")}, call.Route{To: netip.MustParseAddr("10.1.0.1")}
	for _, test := range []struct {
		offers [][]call.Route
		want   []call.Route
	}{
		{[][]call.Route{{a, b}, {b, a}}, []call.Route{a, a}},
		{[][]call.Route{{a, b}, {b}}, []call.Route{b, b}},
		{[][]call.Route{{a}, {b}}, []call.Route{a, b}},
	} {
		if got := chooseRoutes(test.offers); !slices.Equal(got, test.want) {
			t.Errorf("of %v it chose %v", test.offers, got)
		}
	}
}
