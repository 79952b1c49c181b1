package s3

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestConnectionsAreSpreadOverTheAddressesThatAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials, down := map[string]int{}, ""
		s := newSpreader(func(_ context.Context, _, address string) (net.Conn, error) {
			if dials[address]++; address == down {
				return nil, syscall.ECONNREFUSED
			}
			return &net.TCPConn{}, nil
		})
		s.turn = 0
		s.lookUp = func(context.Context, string, string) (all []netip.Addr, _ error) {
			for _, text := range []string{"127.0.0.3", "127.0.0.1", "::1", "127.0.0.2"} {
				all = append(all, netip.MustParseAddr(text))
			}
			return all, nil
		}
		want := func(connections int, want map[string]int) {
			t.Helper()
			clear(dials)
			for range connections {
				if _, err := s.DialContext(t.Context(), "tcp", "store:80"); err != nil {
					t.Fatal(err)
				}
			}
			if !maps.Equal(dials, want) {
				t.Errorf("dialled %v, want %v", dials, want)
			}
		}
		even := map[string]int{"127.0.0.1:80": 4, "127.0.0.2:80": 4, "127.0.0.3:80": 4}
		want(12, even)
		down = "127.0.0.2:80"
		want(9, map[string]int{"127.0.0.1:80": 4, down: 1, "store:80": 1, "127.0.0.3:80": 4})
		down = ""
		time.Sleep(2 * addressRest)
		want(12, even)
	})
}
