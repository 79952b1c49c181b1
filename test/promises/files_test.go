package promises

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestCommand(t *testing.T) {
	bin := t.TempDir()
	goTool(t, "build", "-buildvcs=false", "-o", bin, "./cmd/dsort")
	t.Run("ReadsOldFiles", func(t *testing.T) {
		testscript.Run(t, testscript.Params{
			Files: []string{"testdata/old_files.txtar", "testdata/old_journals.txtar"},
			Cmds:  map[string]func(*testscript.TestScript, bool, []string){"place": placeJournal},
			Setup: func(env *testscript.Env) error {
				env.Setenv("PATH", bin)
				return os.CopyFS(filepath.Join(env.WorkDir, "old"), os.DirFS("testdata"))
			},
		})
	})
	t.Run("KeepsItsFlags", func(t *testing.T) {
		for line := range strings.Lines(string(readFile(t, "testdata/flags.txt"))) {
			command, flags, _ := strings.Cut(line, ":")
			help, err := exec.Command(filepath.Join(bin, "dsort"), strings.Fields(command+" --help")...).Output()
			if err != nil {
				t.Fatalf("%s: %v", command, err)
			}
			for _, flag := range strings.Fields(flags) {
				if !bytes.Contains(help, []byte("  "+strings.ReplaceAll(flag, ",", ", ")+" ")) {
					t.Errorf("%s has lost %s", command, flag)
				}
			}
		}
	})
}

func TestResultFieldsKeepTheirNames(t *testing.T) {
	for _, name := range []string{"sort", "master", "bench", "probe", "mr", "failed"} {
		path := "testdata/results/" + name + ".json"
		file, err := resultfile.Read(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		var written bytes.Buffer
		if err := resultfile.Write(&written, file); err != nil {
			t.Fatal(err)
		}
		kept := fields(t, written.Bytes())
		for field, want := range fields(t, readFile(t, path)) {
			if got, ok := kept[field]; !ok || got != want {
				t.Errorf("%s: %s was %v, and is written back as %v", path, field, want, got)
			}
		}
	}
}

// fields returns each plain value of a JSON document by its path.
func fields(t *testing.T, data []byte) map[string]any {
	var document any
	if err := json.Unmarshal(data, &document); err != nil {
		t.Fatal(err)
	}
	values := map[string]any{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				visit(path+"."+key, member)
			}
		case []any:
			for i, entry := range value {
				visit(fmt.Sprintf("%s[%d]", path, i), entry)
			}
		default:
			values[path] = value
		}
	}
	visit("", document)
	return values
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
