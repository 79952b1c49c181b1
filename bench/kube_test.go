package bench

import (
	"fmt"
	"strings"
	"testing"
)

func TestPodsRequestTheRoomThatTheirTrialsTake(t *testing.T) {
	const program = 256 << 20
	for _, test := range []struct {
		Options
		volumes string
		want    int64
	}{
		{Options{Size: 200e6}, "", 200e6}, // two pods, each with an input and an output
		{Options{Size: 200e9}, "", 300e9}, // and with runs
		{Options{Size: 200e9, Memory: 1e12}, "", 200e9},
		{Options{Size: 200e9, Sweep: Sweep{Workers: []int{4, 10}}}, "", 150e9},
		{Options{Size: 200e9}, "emptyDir hostPath:/mnt", 150e9},
		{Options{Size: 200e9, Dirs: []string{"/mnt"}, Tmp: []string{"/scratch/0"}}, "emptyDir hostPath:/mnt", 100e9},
		{Options{Size: 200e9}, "emptyDir:1TB", 1e12},
		{Options{Size: 200e9}, "class:gp3:1TB", 0},
	} {
		test.Kube = &Kube{Volumes: strings.Fields(test.volumes)}
		var manifest strings.Builder
		if err := test.WriteManifests(&manifest); err != nil {
			t.Fatal(err)
		}
		_, rest, _ := strings.Cut(manifest.String(), "ephemeral-storage: ")
		got, _, _ := strings.Cut(rest, "\n")
		if test.want == 0 && got != "" || test.want > 0 && got != fmt.Sprint(test.want+program) {
			t.Errorf("%+v requests %q", test, got)
		}
	}
}
