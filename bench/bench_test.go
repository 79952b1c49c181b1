package bench

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
	"github.com/dsort/dsort/internal/progress"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/test/testdisk"
)

func TestMain(m *testing.M) {
	Serve()
	os.Exit(m.Run())
}

func TestOptionsReachTheResultFile(t *testing.T) {
	got, err := Run(t.Context(), Options{
		Size: 1_000_050, Data: gensort.ASCII, Workers: 3, Transport: netshuffle.TCP, Compress: netshuffle.S2,
		Dirs: []string{t.TempDir()}, Memory: 80_000_000, Threads: 1, NoSync: true, NoProbe: true, Warm: true,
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

func TestAFileInPlaceOfADirectoryIsNamed(t *testing.T) {
	root := t.TempDir()
	file := filepath.Join(root, "notes")
	must(t, os.WriteFile(file, nil, 0o666))
	for _, options := range []Options{{Dirs: []string{file}}, {Dirs: []string{root}, Tmp: []string{file}}} {
		options.Size = 100
		_, err := Run(t.Context(), options)
		if err == nil || !strings.Contains(err.Error(), file+" is a file") {
			t.Errorf("in %v and %v: %v", options.Dirs, options.Tmp, err)
		}
	}
}

func TestDirectoriesMustExistAndAreNamedWithTheirMounts(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir, tmp := filepath.Join(root, "dsik", "x"), filepath.Join(root, "tpm")
	var said bytes.Buffer
	options := Options{Size: 100, Dirs: []string{root, dir}, Tmp: []string{tmp}, NoProbe: true, Progress: &said}
	for _, missing := range []string{tmp, dir} {
		_, err := Run(t.Context(), options)
		if err == nil || !strings.Contains(err.Error(), missing+" does not exist") {
			t.Errorf("without %s: %v", missing, err)
		}
		must(t, os.MkdirAll(missing, 0o777))
	}
	got, err := Run(t.Context(), options)
	must(t, err)
	for _, path := range []string{root, dir, tmp} {
		if strings.Count(said.String(), path+" is on ") != 1 {
			t.Errorf("want %s once in\n%s", path, &said)
		}
	}
	if got.file.Trials[0].Settings.Cold != testdisk.CanBeCold() {
		t.Errorf("by default the trial has %+v", got.file.Trials[0].Settings)
	}
	must(t, errors.Join(os.Remove(tmp), os.Remove(dir), os.Remove(filepath.Dir(dir))))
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

func TestSweepOfBudgetsAndRecordsWithWarmups(t *testing.T) {
	var said, text bytes.Buffer
	got, err := Run(t.Context(), Options{
		Size: 5e6, Data: gensort.Zipf, Key: "3:i16le:desc", Workers: 1, Warmup: 1, NoProbe: true, Progress: &said,
		Dirs: []string{t.TempDir()}, Sweep: Sweep{RecordSize: []int{7, 300_001}, Memory: []int64{90e6, 70e6}},
	})
	must(t, err)
	must(t, got.WriteJSON(&text))
	read, err := ReadResult(&text)
	must(t, err)
	if len(read.Trials) != 4 || !reflect.DeepEqual(read.Details, got.Details) ||
		strings.Count(said.String(), " MB/s") != 8 {
		t.Fatalf("got %+v after\n%s", read.Details, &said)
	}
	for i, d := range read.Details {
		size := []int{7, 300_001}[i/2]
		want, err := gensort.Generate(t.Context(), io.Discard,
			gensort.GenerateOptions{Kind: gensort.Zipf, RecordSize: size, Count: int64(5e6 / size)})
		must(t, err)
		if d.RecordSize != size || d.Memory != []int64{90e6, 70e6}[i%2] || read.Trials[i].Checksum != want.String() ||
			(d.Phases[0].Name == "generate") != (i%2 == 0) || d.Verdict.Cause == "" {
			t.Errorf("trial %d: got %+v and %+v", i, read.Trials[i], d)
		}
	}
}

func TestReadResultGivesLimitsAndTheVerdict(t *testing.T) {
	var text bytes.Buffer
	must(t, resultfile.Write(&text, resultfile.New(resulttest.Measured(2))))
	got, err := ReadResult(&text)
	must(t, err)
	if v := got.Details[0].Verdict; v.Cause != "disk" || math.Abs(v.Share-0.94) > 0.01 ||
		got.Limits[1].DiskWrite != 180e6 {
		t.Errorf("got %+v and %+v", v, got.Limits)
	}
	if _, err := ReadResult(strings.NewReader("{}")); err == nil {
		t.Error("an empty object was read")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNotesNameOptionsUnlessTheCommandShowsThem(t *testing.T) {
	for want, ctx := range map[string]context.Context{
		"give it a larger Size\n":   t.Context(),
		"give it a larger --size\n": progress.WithDisplay(t.Context(), progress.Lines),
	} {
		var said strings.Builder
		sweep := Sweep{Workers: []int{maxBurnInWorkers}}
		b := newBenchmark(ctx, Options{Duration: time.Hour, Sweep: sweep, Progress: &said})
		for range b.burnIn() {
			b.record(resultfile.Trial{})
		}
		if !strings.HasSuffix(said.String(), want) {
			t.Errorf("got %q, want it to end in %q", &said, want)
		}
	}
}
