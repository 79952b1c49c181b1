package bench

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

func TestMain(m *testing.M) {
	Serve()
	os.Exit(m.Run())
}

func TestOptionsReachTheResultFile(t *testing.T) {
	got, err := Run(t.Context(), Options{
		Size: 1_000_050, Data: gensort.ASCII, Workers: 3, Transport: netshuffle.TCP, Compress: netshuffle.S2,
		Dirs: []string{t.TempDir()}, Memory: 80_000_000, Threads: 1, NoSync: true, NoProbe: true,
	})
	must(t, err)
	var text, table bytes.Buffer
	must(t, got.WriteJSON(&text))
	file, err := resultfile.Read("-", &text)
	must(t, err)
	want := resultfile.Settings{
		Job: "sort", Workers: 3, Data: "ascii", Transport: "tcp", Compress: "s2",
		Memory: 80_000_000, Threads: 1, RecordSize: 100, KeySize: 10,
	}
	trial := file.Trials[0]
	if trial.Settings != want || trial.Records != 10_000 || got.Trials[0].Bytes != 1_000_000 {
		t.Errorf("got %d records with %+v", trial.Records, trial.Settings)
	}
	if err := got.WriteTable(&table); err != nil || !strings.Contains(table.String(), "Sorted 1.00 MB") {
		t.Errorf("got %v and the table\n%s", err, &table)
	}
}

func TestEachTrialOfASweepIsHandedOverAsItEnds(t *testing.T) {
	var sizes []int64
	got, err := Run(t.Context(), Options{
		Size: 100, Sweep: Sweep{Size: []int64{200}}, Workers: 1, Dirs: []string{t.TempDir()}, NoProbe: true,
		AfterTrial: func(one Result) { sizes = append(sizes, one.Trials[0].Bytes) },
	})
	if err != nil || len(got.Trials) != 2 || !slices.Equal(sizes, []int64{100, 200}) {
		t.Errorf("got %v, %+v, and one by one %v", err, got.Trials, sizes)
	}
}

func TestMistypedDirectoriesAreNamedWithTheirMounts(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir, tmp := filepath.Join(root, "dsik", "x"), filepath.Join(root, "tpm")
	var said bytes.Buffer
	got, err := Run(t.Context(), Options{
		Size: 100, Dirs: []string{root, dir}, Tmp: []string{tmp}, NoProbe: true, Progress: &said,
	})
	must(t, err)
	for text, want := range map[string]int{
		"--dir " + dir + " did not exist": 1, "--tmp " + tmp + " did not exist": 1, root + " did not exist": 0,
		root + " is on ": 1, dir + " is on ": 1, tmp + " is on ": 1,
	} {
		if strings.Count(said.String(), text) != want {
			t.Errorf("want %q %d times in\n%s", text, want, &said)
		}
	}
	if dirs := got.file.Trials[0].Workers[0].Dirs; len(dirs) != 3 || dirs[1].Mount == "" {
		t.Errorf("the result has the directories %+v", dirs)
	}
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestRefusals(t *testing.T) {
	if got, err := Run(t.Context(), Options{Data: "prose"}); err == nil || len(got.Trials) > 0 {
		t.Errorf("an unknown kind gave %+v, %v", got.Trials, err)
	}
	serves.Store(false)
	defer serves.Store(true)
	if _, err := Run(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "Serve") {
		t.Errorf("without Serve: %v", err)
	}
}
