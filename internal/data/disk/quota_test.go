package disk

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestTheSpaceCheckKeepsToQuotas(t *testing.T) {
	root := t.TempDir()
	a, b, other := root+"/a", root+"/b", root+"/ab"
	err := errors.Join(os.Mkdir(a, 0o700), os.Mkdir(b, 0o700), os.Mkdir(other, 0o700),
		os.WriteFile(a+"/file", make([]byte, 400), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv(QuotasVariable, FormatQuotas([]Quota{
		{Dirs: []string{a}, Bytes: 1000, Reason: "of a"}, {Dirs: []string{b}, Bytes: 1000, Reason: "of b"},
		{Dirs: []string{a, b}, Bytes: 1900, Reason: "of both"},
	}))
	for _, test := range []struct {
		needs []Need
		want  string
	}{
		{[]Need{{Dirs: []string{a}, Bytes: 600}, {Dirs: []string{b}, Bytes: 900}}, "<nil>"},
		{[]Need{{Dirs: []string{a}, Bytes: 601}}, "needs 601 B there and 600 B is free (of a)"},
		{[]Need{{Dirs: []string{a}, Bytes: 600}, {Dirs: []string{b}, Bytes: 901}}, "(of both)"},
		{[]Need{{Dirs: []string{a, b}, Bytes: 1500, Anywhere: true}}, "<nil>"},
		{[]Need{{Dirs: []string{a, b}, Bytes: 1501, Anywhere: true}}, "too little disk space"},
		{[]Need{{Dirs: []string{other}, Bytes: 5000}}, "<nil>"},
	} {
		if got := fmt.Sprint(CheckSpace(test.needs...)); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s, want %s", test.needs, got, test.want)
		}
	}
	if room, err := Room(a); room != 600 || err != nil {
		t.Errorf("there is room for %d bytes, %v", room, err)
	}
	for free, want := range map[int64]int64{300: 200, 100: 0, 50: 50} {
		if got := (Quota{KeepFree: 0.1}).free(Volume{Size: 1000, Free: free}); got != want {
			t.Errorf("with %d free: got %d, want %d", free, got, want)
		}
	}
}

func TestSharersDivideTheRoomOnce(t *testing.T) {
	dirs := []string{t.TempDir()}
	if err := os.WriteFile(dirs[0]+"/file", make([]byte, 400), 0o600); err != nil {
		t.Fatal(err)
	}
	quotas := []Quota{{Dirs: dirs, Bytes: 1000, Sharers: 3, Reason: "it is full"}, {Sharers: 2}}
	for range 2 {
		var err error
		if quotas, err = Divide(quotas); err != nil {
			t.Fatal(err)
		}
		t.Setenv(QuotasVariable, FormatQuotas(quotas))
		const want = "200 B is free (3 workers share that disk, and it is full)"
		if got := fmt.Sprint(CheckSpace(Need{Dirs: dirs, Bytes: 201})); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s", quotas, got)
		}
	}
}
