package hostlist

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/dsort/dsort/test/actor"
)

func wantHosts(t *testing.T, list, want string) {
	t.Helper()
	if got, err := Parse(list); strings.Join(got, " ") != want || err != nil {
		t.Errorf("%q gave %q, %v; want %s", list, got, err, want)
	}
}

func TestParse(t *testing.T) {
	for list, want := range map[string]string{
		"node[08-11],other":      "node08 node09 node10 node11 other",
		"n[9-10, 3].lab":         "n9.lab n10.lab n3.lab",
		"r[1-2]n[1-2]":           "r1n1 r1n2 r2n1 r2n2",
		" a, b\u00a0c,,":         "a b c",
		`"n1","n[2-3]"`:          "n1 n2 n3",
		"me@n[1-2],me@corp@n3":   "me@n1 me@n2 me@corp@n3",
		"a,A,me@a,Me@a,a":        "a me@a Me@a",
		"10.0.0.[1-2],fd00::1":   "10.0.0.1 10.0.0.2 fd00::1",
		"me@[fd00::1],fe80::1%e": "me@fd00::1 fe80::1%e",

		"10.0.0.[008-011]":         "10.0.0.8 10.0.0.9 10.0.0.10 10.0.0.11",
		"007@010.000.[00-01].0100": "007@10.0.0.100 007@10.0.1.100",
		"10.0.0.10,10.0.0.010":     "10.0.0.10",
		"010.lab,rack.010,0xford":  "010.lab rack.010 0xford",
	} {
		wantHosts(t, list, want)
	}
	if got, err := Parse("a,b", "B", "c"); strings.Join(got, " ") != "a b c" {
		t.Errorf("three lists gave %q, %v", got, err)
	}
	if got, err := Parse("n[1-10000]"); len(got) != MaxHosts {
		t.Errorf("got %d hosts, %v", len(got), err)
	}
}

func TestParseRefuses(t *testing.T) {
	for list, want := range map[string]string{
		" ,":                          "names no host",
		"n[1-3":                       "has no ]",
		"n1-3]":                       "USER@HOST",
		"n[3-1]":                      "rising range",
		"n[a-c]":                      "rising range",
		"n[]":                         "rising range",
		"-oProxyCommand=x":            "USER@HOST",
		"me@-x":                       "USER@HOST",
		"$(x)":                        "USER@HOST",
		"a;b":                         "USER@HOST",
		"n1 slots=4":                  `"slots=4"`,
		"n1 4":                        "--workers",
		"10.0.[1-2]":                  "10.0.1 is not an IPv4 address",
		"10.1":                        "not an IPv4 address",
		"10.0.258":                    "not an IPv4 address",
		"10.0.0.[255-256]":            "10.0.0.256 is not an IPv4 address",
		"10.0.0.1.":                   "not an IPv4 address",
		"me@10.0.0.0x10":              "not an IPv4 address",
		"0X0A000001":                  "not an IPv4 address",
		"n1:2222":                     "~/.ssh/config",
		"n[1-10001]":                  "over 10000 hosts",
		"n[0-4294967295][0-99999999]": "over 10000 hosts",
		strings.Repeat("n[1]", 1000):  "over 512 bytes",
		strings.Repeat("n", 1000):     "over 512 bytes",
		"@no such file":               "no such file",
		"@/dev/zero":                  "over 4 MiB",
		"@.":                          "is a directory",
	} {
		_, err := Parse(list)
		actor.WantError(t, err, want)
	}
}

func TestHostsFileAsUsersSaveIt(t *testing.T) {
	const clean = "n[1-2]\n# spare: n7, n8\n\n\tme@n3  # by the window\nn4, n5\nn1"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	little, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	actor.Must(t, err)
	big, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(windows)
	actor.Must(t, err)
	path := filepath.Join(t.TempDir(), "my hosts, all")
	for _, text := range []string{
		clean, windows, "\ufeff" + windows, strings.ReplaceAll(clean, "\n", "\r"), little, big, clean + " # caf\xe9\n",
	} {
		actor.Must(t, os.WriteFile(path, []byte(text), 0o600))
		wantHosts(t, "@"+path, "n1 n2 me@n3 n4 n5")
	}
	wantHosts(t, "n0,@"+path, "n0 n1 n2 me@n3 n4 n5")

	actor.Must(t, os.WriteFile(path, []byte("192.168.001.010\r\n192.168.001.[011-012]\r\n"), 0o600))
	wantHosts(t, "@"+path, "192.168.1.10 192.168.1.11 192.168.1.12")

	actor.Must(t, os.WriteFile(path, []byte("n1\r\n\r\nn[2\r\n"), 0o600))
	_, err = Parse("@" + path)
	actor.WantError(t, err, path+":3:", "n[2")
}
