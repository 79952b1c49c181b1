package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// publish returns what went to stdout and stderr.
func publish(t *testing.T, path string, trials ...resultfile.Trial) (string, error) {
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := (&Results{Path: path}).Publish(cmd, io.Discard, trials...)
	return out.String(), err
}

func checkPath(path string) error {
	var m Master
	m.AddFlags((&cobra.Command{}).Flags())
	m.Results.Path = path
	return m.Results.Check(output.Naming{})
}

func secondsIn(path string) float64 { return must(resultfile.Read(path, nil)).Trials[0].Seconds }

func failed() (trial resultfile.Trial) {
	trial.Fail(errors.New("no room"))
	return trial
}

func TestResultsOnStdout(t *testing.T) {
	for _, path := range []string{"-", "/dev/stdout", "/dev/fd/1"} {
		if out := must(publish(t, path, resultfile.Trial{})); !strings.Contains(out, `"schema": 1`) {
			t.Errorf("%s: got %q", path, out)
		}
	}
}

func TestResultsReplaceWholeAndKeepLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	must(publish(t, "a.json", resultfile.Trial{Seconds: 1}))
	check(t, os.Symlink("a.json", "link"))
	reader := must(os.Open("a.json"))
	check(t, checkPath("link"))
	check(t, checkPath("b.json"))
	must(publish(t, "link", resultfile.Trial{Seconds: 2}))
	if _, err := publish(t, "a.json", resultfile.Trial{Seconds: math.NaN()}); err == nil {
		t.Error("NaN was written")
	}
	if got := must(resultfile.Read("-", reader)).Trials[0].Seconds; got != 1 {
		t.Errorf("the file changed under its reader: %v", got)
	}
	check(t, reader.Close())
	if got := secondsIn("a.json"); got != 2 {
		t.Errorf("seconds = %v", got)
	}
	if entries := must(os.ReadDir(".")); len(entries) != 2 || entries[1].Type() != os.ModeSymlink {
		t.Errorf("left %v", entries)
	}
}

func TestResultsToFIFO(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, syscall.Mkfifo("fifo", 0o666))
	check(t, checkPath("fifo")) // with no reader yet
	check(t, (&Results{Path: "fifo"}).Save([]resultfile.Trial{{Seconds: 1}}))
	read := make(chan float64)
	go func() { read <- secondsIn("fifo") }()
	must(publish(t, "fifo", resultfile.Trial{Seconds: 3}))
	if got := <-read; got != 3 {
		t.Errorf("seconds = %v", got)
	}
}

func TestUnwritableResults(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("file", nil, 0o666))
	for path, want := range map[string]string{
		".": "is a directory", "new/": "is a directory", "file/a.json": "not a directory",
		"none/a.json": "no such file or directory", strings.Repeat("x", 256): "too long",
	} {
		err := checkPath(path)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want %q", path, err, want)
		}
		if _, err := publish(t, path, resultfile.Trial{}); err == nil {
			t.Errorf("%q was written", path)
		}
	}
}

func TestAFailureNeverCostsAnEarlierResult(t *testing.T) {
	for _, path := range []string{"run.json", strings.Repeat("é", 125) + ".json"} {
		t.Chdir(t.TempDir())
		for n := 1; n <= 2; n++ {
			must(publish(t, path, resultfile.Trial{Seconds: float64(n)}))
			check(t, (&Results{Path: path}).Save([]resultfile.Trial{failed()}))
			if said := must(publish(t, path, failed())); !strings.Contains(said, "kept as "+earlierName(path, n)) {
				t.Errorf("it said %q", said)
			}
			if said := must(publish(t, path, failed())); said != "" {
				t.Errorf("a failure after a failure said %q", said)
			}
		}
		if secondsIn(earlierName(path, 1)) != 1 || secondsIn(earlierName(path, 2)) != 2 || secondsIn(path) != 0 {
			t.Error("a file holds the wrong run")
		}
	}
}

func TestAnInterruptedRunIsMarkedUnfinished(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	check(t, (&Results{Path: "a"}).Publish(cmd, io.Discard, resultfile.Trial{Seconds: 1}, failed()))
	if !must(resultfile.Read("a", nil)).Unfinished {
		t.Error("the file is not marked")
	}
}

func TestSavedTrialsAreMarkedUnfinished(t *testing.T) {
	t.Chdir(t.TempDir())
	trials := []resultfile.Trial{{Seconds: 1}, failed()}
	check(t, (&Results{Path: "a"}).Save(trials))
	if f := must(resultfile.Read("a", nil)); !f.Unfinished || len(f.Trials) != 2 {
		t.Errorf("saved %+v", f)
	}
	must(publish(t, "a", trials...))
	if must(resultfile.Read("a", nil)).Unfinished || len(must(os.ReadDir("."))) != 1 {
		t.Error("the finished run is still marked, or left another file")
	}
}
