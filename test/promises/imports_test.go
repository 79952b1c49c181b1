package promises

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/dsort/dsort/"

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

var notProduct = regexp.MustCompile(`^(test|tools|examples)/|test$`)

// productImports returns the module's packages that each package of the product imports.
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
		if !notProduct.MatchString(name) {
			imports[name] = own[1:]
		}
	}
	return imports
}

// rules say what a package may not depend on, directly or through others. Each field is a pattern for whole paths.
var rules = []struct{ why, packages, mayNotImport, except string }{
	{
		"data knows no master, worker or result file",
		`internal/data/.*`, `internal/(engine|jobs|launch|measure)/.*`, `internal/measure/meter`,
	},
	{"the master does not import the worker", `internal/engine/master`, `internal/engine/worker`, ``},
	{"the worker does not import the master", `internal/engine/worker`, `internal/engine/master`, ``},
	{"a job imports neither", `internal/jobs/.*`, `internal/engine/(master|worker)`, ``},
	{
		"measure imports nothing of the engine but the sizing rules",
		`internal/measure/.*`, `internal/(engine|jobs)/.*`, `internal/jobs/sizing`,
	},
	// Package mapreduce is left out, since its Main is a command line for the user's own program.
	{"a library does not import the command line", `bench|extsort|gensort|netshuffle|s3|sampler`, `internal/cli`, ``},
}

func matches(pattern, path string) bool {
	return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(path)
}

func TestImportsKeepToTheRules(t *testing.T) {
	imports := productImports(t)
	for _, rule := range rules {
		applied := false
		for name := range imports {
			if !matches(rule.packages, name) {
				continue
			}
			applied = true
			for _, other := range dependencies(imports, name) {
				if matches(rule.mayNotImport, other) && !matches(rule.except, other) {
					t.Errorf("%s depends on %s, but %s", name, other, rule.why)
				}
			}
		}
		if !applied {
			t.Errorf("no package is subject to the rule that %s", rule.why)
		}
	}
}

func dependencies(imports map[string][]string, name string) []string {
	all := slices.Clone(imports[name])
	for i := 0; i < len(all); i++ {
		for _, other := range imports[all[i]] {
			if !slices.Contains(all, other) {
				all = append(all, other)
			}
		}
	}
	return all
}

func TestLongestChainOfImports(t *testing.T) {
	const maxChain = 10
	imports, chains := productImports(t), map[string][]string{}
	var longestFrom func(name string) []string
	longestFrom = func(name string) []string {
		if chains[name] == nil {
			var below []string
			for _, other := range imports[name] {
				if chain := longestFrom(other); len(chain) > len(below) {
					below = chain
				}
			}
			chains[name] = append([]string{name}, below...)
		}
		return chains[name]
	}
	for name := range imports {
		if chain := longestFrom(name); len(chain) > maxChain {
			t.Errorf("a chain has %d packages: %s", len(chain), strings.Join(chain, " > "))
		}
	}
}

func TestExtsortLinksNoQUIC(t *testing.T) {
	if strings.Contains(goTool(t, "list", "-deps", "./extsort"), "github.com/quic-go/") {
		t.Error("extsort links quic-go")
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
		"github.com/shirou/gopsutil", "github.com/vbauerster/mpb", "github.com/prometheus/client_",
		"github.com/prometheus/common",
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
