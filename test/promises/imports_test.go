package promises

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module      = "github.com/dsort/dsort/"
	maxPackages = 36
)

// layers lists the product's packages from the top down. A package imports only those of lower layers.
var layers = [][]string{
	{"cmd/dsort", "examples/anagrams"},
	{"bench", "mapreduce", "extsort", "s3", "internal/report/html"},
	{"internal/cli"},
	{"internal/report"},
	{"internal/analysis"},
	{"internal/sortjob", "internal/mrjob", "internal/launch"},
	{"internal/master"},
	{"internal/worker"},
	{"internal/protocol", "internal/journal"},
	{"internal/job"},
	{"internal/runstore", "gensort"},
	{"internal/storage", "internal/mrjob/pairs", "sampler", "netshuffle"},
	{"internal/objects"},
	{"internal/record", "internal/meter", "internal/kube", "netshuffle/internal/link"},
	{"internal/parallel"},
	{
		"internal/auth", "internal/mem", "internal/report/doc", "internal/resultfile",
		"internal/sched", "netshuffle/internal/codec",
	},
}

// goTool runs the go command at the module's root, and returns its output.
func goTool(t *testing.T, args ...string) string {
	t.Helper()
	const root = "../.."
	// The cache of test results sees only what this process reads, so list the sources here too.
	err := filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// productImports returns the module's packages that each package imports, less tests, their helpers and tools.
func productImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	for line := range strings.Lines(goTool(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		var own []string
		for _, path := range strings.Fields(line) {
			if name, ok := strings.CutPrefix(path, module); ok {
				own = append(own, name)
			}
		}
		name := own[0]
		if !strings.HasPrefix(name, "test/") && !strings.HasPrefix(name, "tools/") && !strings.HasSuffix(name, "test") {
			imports[name] = own[1:]
		}
	}
	return imports
}

func TestImportsPointDown(t *testing.T) {
	layerOf := func(name string) int {
		return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) })
	}
	imports := productImports(t)
	if len(imports) > maxPackages {
		t.Errorf("the product has %d packages, and may have %d", len(imports), maxPackages)
	}
	for _, name := range slices.Concat(layers...) {
		if _, ok := imports[name]; !ok {
			t.Errorf("%s has a layer, but is no package", name)
		}
	}
	for name, imported := range imports {
		if layerOf(name) < 0 {
			t.Errorf("%s has no layer", name)
		}
		for _, other := range imported {
			if layerOf(other) <= layerOf(name) {
				t.Errorf("%s imports %s, which is in no layer below it", name, other)
			}
		}
	}
}

func TestOnlyPackageS3LinksItsClient(t *testing.T) {
	libraries := []string{"./bench", "./extsort", "./gensort", "./mapreduce", "./netshuffle", "./sampler"}
	if strings.Contains(goTool(t, append([]string{"list", "-deps"}, libraries...)...), "github.com/aws/") {
		t.Error("a library links the AWS SDK")
	}
}

func TestLibrariesLinkNoChartsFontsOrBars(t *testing.T) {
	unwanted := []string{
		"github.com/go-analyze/charts", "github.com/golang/freetype", "golang.org/x/image",
		"github.com/shirou/gopsutil", "github.com/vbauerster/mpb", "github.com/prometheus",
	}
	for _, library := range []string{"./mapreduce", "./extsort"} {
		linked := goTool(t, "list", "-deps", library)
		for _, path := range unwanted {
			if strings.Contains(linked, path) {
				t.Errorf("%s links %s", library, path)
			}
		}
	}
}
