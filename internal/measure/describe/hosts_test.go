package describe

import (
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestAHostIsListedOnceThoughAWorkerNamesNoFileSystem(t *testing.T) {
	got := Hardware([]resultfile.Worker{
		{Host: resultfile.Host{Name: "a", Cores: 2}},
		{Host: resultfile.Host{Name: "a", Cores: 2, FileSystem: "ext4"}},
		{Host: resultfile.Host{Name: "b", Cores: 2, FileSystem: "xfs"}},
	})
	if want := []string{"1 host: 2 cores, ext4", "1 host: 2 cores, xfs"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
