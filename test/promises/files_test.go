package promises

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestCommand(t *testing.T) {
	bin := t.TempDir()
	goTool(t, "build", "-buildvcs=false", "-o", bin, "./cmd/dsort")
	t.Run("ReadsOldFiles", func(t *testing.T) {
		scripts, _ := filepath.Glob("testdata/*.txtar")
		testscript.Run(t, testscript.Params{
			Files: scripts,
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"place": placeJournal, "unpack": unpackJob, "join": joinOutput,
			},
			Setup: func(env *testscript.Env) error {
				env.Setenv("PATH", bin)
				return os.CopyFS(filepath.Join(env.WorkDir, "old"), os.DirFS("testdata"))
			},
		})
	})
	t.Run("HasTheMessagesOfTheDocs", func(t *testing.T) { checkTroubleshooting(t, filepath.Join(bin, "dsort")) })
	t.Run("KeepsItsFlags", func(t *testing.T) {
		removed := listedRemovals(readChangelog(t))
		for line := range strings.Lines(string(readFile(t, "testdata/flags.txt"))) {
			command, flags, _ := strings.Cut(line, ":")
			help, err := exec.Command(filepath.Join(bin, "dsort"), strings.Fields(command+" --help")...).Output()
			if err != nil {
				t.Fatalf("%s: %v", command, err)
			}
			for _, flag := range strings.Fields(flags) {
				name := command + " " + flag[strings.Index(flag, "--"):]
				isKept := bytes.Contains(help, []byte("  "+strings.ReplaceAll(flag, ",", ", ")+" "))
				if !isKept && !slices.Contains(removed, name) {
					t.Errorf(`%s has lost %s; undo that, or list "%s" under "Names that are gone" in CHANGELOG.md`,
						command, flag, name)
				}
			}
		}
	})
}

func TestResultFieldsKeepTheirNames(t *testing.T) {
	first, _ := filepath.Glob("testdata/results/*.json")
	later, _ := filepath.Glob("testdata/*/results/*.json")
	if len(first) == 0 || len(later) == 0 {
		t.Fatal("the stored result files are missing")
	}
	for _, path := range append(first, later...) {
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
